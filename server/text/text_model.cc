#include "server/text/text_model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "kernels/errors.h"

namespace octavo {
namespace {

// In the order of TextModel::Role.
constexpr auto kInputNames = std::to_array<std::string_view>(
    {"input_ids", "attention_mask", "token_type_ids", "position_ids"});

// Of a pooled vector. It keeps the sizes that follow from a file far from overflow.
constexpr int64_t kMaxTextWidth = 1 << 20;

// The first of these outputs that holds floats, and may have this rank.
const Port* FindFloatOutput(std::span<const Port> ports,
                            std::initializer_list<std::string_view> names, size_t rank) {
  for (const std::string_view name : names) {
    const auto port = std::ranges::find(ports, name, &Port::name);
    if (port != ports.end() && IsFloat(port->type) &&
        (!port->shape || port->shape->size() == rank)) {
      return &*port;
    }
  }
  return nullptr;
}

// 0 if the graph leaves it open.
size_t LastSize(const Port& port) {
  return port.shape && port.shape->back() <= kMaxTextWidth
             ? std::max<int64_t>(port.shape->back(), 0)
             : 0;
}

}  // namespace

std::string_view TaskName(TextTask task) {
  constexpr std::array<std::string_view, 3> kTaskNames = {"embed", "rerank", "classify"};
  return kTaskNames[static_cast<size_t>(task)];
}

absl::StatusOr<std::shared_ptr<const TextModel>> TextModel::Load(TextFiles files,
                                                                 std::span<const Port> inputs,
                                                                 std::span<const Port> outputs,
                                                                 std::string_view pooling) {
  auto model = std::make_shared<TextModel>();
  ABSL_RETURN_IF_ERROR(model->BindInputs(inputs));
  ABSL_ASSIGN_OR_RETURN(model->settings_, ReadTextSettings(files));
  const Port* logits = FindFloatOutput(outputs, {"logits"}, 2);
  if (logits != nullptr && (logits->shape || model->settings_.names_classifier)) {
    model->output_ = logits - outputs.data();
    ABSL_RETURN_IF_ERROR(model->BindLogits(*logits));
  } else {
    ABSL_RETURN_IF_ERROR(model->BindEmbedding(files, outputs, pooling));
  }
  ABSL_RETURN_IF_ERROR(model->LoadTokenizer(files));
  return model;
}

absl::Status TextModel::BindInputs(std::span<const Port> ports) {
  for (const Port& port : ports) {
    const auto* name = std::ranges::find(kInputNames, port.name);
    if (name == kInputNames.end()) {
      return Unsupported("its input '", port.name, "' is none of ",
                         absl::StrJoin(kInputNames, ", "));
    }
    const auto role = static_cast<Role>(name - kInputNames.begin());
    const Shape shape = port.shape.value_or(Shape{-1, -1});
    const bool holds_ids = port.type == DataType::kInt64 || port.type == DataType::kInt32;
    if ((role != Role::kMask && !holds_ids) || shape.size() != 2 || std::abs(shape[0]) != 1) {
      return Unsupported("its input '", port.name, "' is ", port.type, FormatShape(shape),
                         ", and not int64 or int32 of the shape [batch, tokens]");
    }
    if (shape[1] > 0) fixed_length_ = shape[1];
    inputs_.push_back({role, port.type});
  }
  const auto has = [&](Role role) { return std::ranges::count(inputs_, role, &Input::role) > 0; };
  if (!has(Role::kIds)) return Unsupported("it has no input named input_ids");
  if (fixed_length_ > 0 && !has(Role::kMask)) {
    return Unsupported("it takes exactly ", fixed_length_, " tokens, and no attention_mask");
  }
  return absl::OkStatus();
}

absl::Status TextModel::BindLogits(const Port& port) {
  gives_logits_ = true;
  std::vector<std::string>& labels = settings_.labels;
  if (labels.empty()) {
    // Transformers leaves its default of two labels out of the file.
    const size_t count = LastSize(port) > 0 ? LastSize(port) : 2;
    for (size_t id = 0; id < count; ++id) labels.push_back(absl::StrCat("LABEL_", id));
  }
  width_ = output_width_ = labels.size();
  if (LastSize(port) == 0 || LastSize(port) == width_) return absl::OkStatus();
  return Invalid("config.json: id2label has ", width_, " labels, but the model gives ",
                 LastSize(port), " logits");
}

absl::Status TextModel::BindEmbedding(TextFiles files, std::span<const Port> ports,
                                      std::string_view pooling) {
  const Port* pooled = FindFloatOutput(ports, {"sentence_embedding"}, 2);
  const Port* tokens = FindFloatOutput(ports, {"last_hidden_state", "token_embeddings"}, 3);
  if (pooled == nullptr && tokens == nullptr) {
    return Unsupported("it has no output named last_hidden_state, token_embeddings or ",
                       "sentence_embedding, nor logits of the shape [batch, labels]");
  }
  const size_t token_width = tokens != nullptr && LastSize(*tokens) > 0
                                 ? LastSize(*tokens)
                                 : std::min(settings_.width.value_or(0), kMaxTextWidth);
  absl::StatusOr<SentenceHead> head =
      token_width > 0 ? SentenceHead::Read(files, pooling, token_width)
                      : Unsupported("neither the graph nor config.json gives its hidden_size");
  if (absl::IsInvalidArgument(head.status())) return head.status();

  // The graph's own pooling knows of neither --pooling nor prompts.
  const bool must_pool = !pooling.empty() || (head.ok() && !head->pools_prompt());
  if (pooled != nullptr && (tokens == nullptr || !must_pool)) {
    output_ = pooled - ports.data();
    width_ = LastSize(*pooled) > 0 ? LastSize(*pooled) : head.ok() ? head->width() : token_width;
    output_width_ = width_;
    if (must_pool) {
      embedding_fault_ = Invalid("it has no output for each token, which --pooling and ",
                                 "include_prompt: false both need");
    } else if (width_ == 0) {
      embedding_fault_ = head.status();
    }
    return absl::OkStatus();
  }
  embedding_fault_ = head.status();
  if (!head.ok()) return absl::OkStatus();
  output_ = tokens - ports.data();
  output_width_ = token_width;
  width_ = head->width();
  head_ = *std::move(head);
  return absl::OkStatus();
}

absl::Status TextModel::LoadTokenizer(TextFiles files) {
  size_t& limit = settings_.tokenizer.max_tokens;
  if (fixed_length_ > 0 && (limit == 0 || limit > fixed_length_)) limit = fixed_length_;
  if (limit == 0) {
    return Unsupported("no file limits its tokens; set model_max_length in tokenizer_config.json");
  }
  ABSL_ASSIGN_OR_RETURN(const std::optional<std::string> json, files(std::string(kTokenizerFile)));
  if (!json) return Unsupported("it has no ", kTokenizerFile);
  absl::StatusOr<Tokenizer> tokenizer =
      Tokenizer::Create(absl::StripPrefix(*json, "\xEF\xBB\xBF"), settings_.tokenizer);
  ABSL_RETURN_IF_ERROR(WithContext(tokenizer.status(), kTokenizerFile));
  tokenizer_ = *std::move(tokenizer);
  for (const auto& [name, text] : settings_.prompts) {
    ABSL_ASSIGN_OR_RETURN(prompts_[name], MakePrompt(text));
  }
  ABSL_ASSIGN_OR_RETURN(default_prompt_, MakePrompt(settings_.default_prompt));
  return absl::OkStatus();
}

absl::StatusOr<Prompt> TextModel::MakePrompt(const std::string& text) const {
  if (text.empty()) return Prompt();
  ABSL_ASSIGN_OR_RETURN(const Tokens tokens, tokenizer_->Encode(text));
  return Prompt{text, tokens.ids.size() - (tokens.ends_with_special ? 1 : 0)};
}

TextTask TextModel::task() const {
  if (!gives_logits_) return TextTask::kEmbed;
  return width_ == 1 ? TextTask::kRerank : TextTask::kClassify;
}

absl::Status TextModel::CheckTask(TextTask wanted) const {
  if (wanted != task() && !(wanted == TextTask::kClassify && gives_logits_)) {
    return absl::FailedPreconditionError(absl::StrCat("it is made to ", TaskName(task())));
  }
  return embedding_fault_.ok() ? absl::OkStatus()
                               : absl::FailedPreconditionError(embedding_fault_.message());
}

absl::StatusOr<const Prompt*> TextModel::FindPrompt(std::optional<std::string_view> name) const {
  if (!name) return &default_prompt_;
  if (const auto found = prompts_.find(*name); found != prompts_.end()) return &found->second;
  const auto append_name = [](std::string* out, const auto& each) { *out += each.first; };
  return Invalid("the model has no prompt '", *name, "'; it has ",
                 prompts_.empty() ? "none" : absl::StrJoin(prompts_, ", ", append_name));
}

std::vector<Tensor> TextModel::MakeInputs(const Tokens& tokens) const {
  const size_t count = tokens.ids.size();
  const auto element = [&](Role role, size_t i) -> int64_t {
    if (i >= count) return role == Role::kIds ? settings_.pad_id : 0;
    if (role == Role::kIds) return tokens.ids[i];
    if (role == Role::kTypes) return tokens.types[i];
    return role == Role::kMask ? 1 : settings_.first_position + static_cast<int64_t>(i);
  };
  const size_t length = std::max(count, fixed_length_);
  std::vector<Tensor> tensors;
  for (const Input& input : inputs_) {
    Tensor& tensor =
        tensors.emplace_back(Tensor::Allocate({input.type, {1, static_cast<int64_t>(length)}}));
    VisitType(input.type, [&]<typename T>(T) {
      for (size_t i = 0; i < length; ++i) {
        tensor.mutable_data<T>()[i] = static_cast<T>(element(input.role, i));
      }
    });
  }
  return tensors;
}

absl::StatusOr<std::vector<float>> TextModel::Reduce(const JobResult& result, size_t tokens,
                                                     const Prompt& prompt) const {
  const TensorInfo& info = result.infos[output_];
  Shape wanted = {1, static_cast<int64_t>(output_width_)};
  if (head_)
    wanted.insert(wanted.begin() + 1, static_cast<int64_t>(std::max(tokens, fixed_length_)));
  if (info.shape != wanted) {
    return absl::FailedPreconditionError(absl::StrCat("the model gave ", FormatInfo(info),
                                                      ", where its files call for the shape ",
                                                      FormatShape(wanted)));
  }
  std::vector<float> values = Tensor::View(info, result.outputs[output_].data()).ToFloats();
  if (head_) values = head_->Apply(std::span(values).first(tokens * output_width_), prompt.tokens);
  if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return values;
  return absl::FailedPreconditionError("the model gave NaN or an infinity");
}

void TextModel::Score(std::span<float> logits) const {
  if (logits.size() == 1 || settings_.is_multi_label) {
    for (float& logit : logits) logit = static_cast<float>(1 / (1 + std::exp(-double{logit})));
    return;
  }
  const double largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - largest);
  for (float& logit : logits) logit = static_cast<float>(std::exp(logit - largest) / sum);
}

}  // namespace octavo
