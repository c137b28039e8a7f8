#include "server/text/sentence_head.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "kernels/errors.h"
#include "server/text/json_file.h"
#include "server/text/safetensors.h"

namespace octavo {
namespace {

struct PoolingName {
  std::string_view mode;
  // Older files have one of these for each mode.
  std::string_view flag;
};

// In the order of SentenceHead::Pooling.
constexpr auto kPoolingNames = std::to_array<PoolingName>({
    {"cls", "pooling_mode_cls_token"},
    {"max", "pooling_mode_max_tokens"},
    {"mean", "pooling_mode_mean_tokens"},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {"weightedmean", "pooling_mode_weightedmean_tokens"},
    {"lasttoken", "pooling_mode_lasttoken"},
});

struct NamedActivation {
  std::string_view name;
  float (*apply)(float);
};

constexpr auto kDenseActivations = std::to_array<NamedActivation>({
    {"Identity", [](float x) { return x; }},
    {"Tanh", [](float x) { return std::tanh(x); }},
    {"ReLU", [](float x) { return std::max(x, 0.0F); }},
    {"Sigmoid", [](float x) { return 1 / (1 + std::exp(-x)); }},
    {"GELU", [](float x) { return x * std::erfc(-x / std::sqrt(2.0F)) / 2; }},
});

// "torch.nn.modules.activation.Tanh" is "Tanh".
std::string ClassName(const std::string& path) { return path.substr(path.rfind('.') + 1); }

// In eight sums, which the compiler can keep in vectors.
float DotProduct(const float* a, std::span<const float> b) {
  std::array<float, 8> sums{};
  size_t i = 0;
  for (; i + sums.size() <= b.size(); i += sums.size()) {
    for (size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  for (; i < b.size(); ++i) sums[0] += a[i] * b[i];
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

}  // namespace

void Normalize(std::span<float> vector) {
  double squares = 0;
  for (const double value : vector) squares += value * value;
  if (squares == 0) return;
  const double scale = 1 / std::sqrt(squares);
  for (float& value : vector) value = static_cast<float>(value * scale);
}

absl::StatusOr<SentenceHead> SentenceHead::Read(TextFiles files, std::string_view pooling,
                                                size_t token_width) {
  absl::Status status;
  const JsonFile modules(files, "modules.json", status);
  if (modules.exists() && !modules.root().is_array()) return Invalid("modules.json is not a list");
  std::string pooling_folder = "1_Pooling";
  bool is_pooled = false;
  // The class and folder of each module that follows.
  std::vector<std::pair<std::string, std::string>> layers;
  for (size_t i = 0; i < modules.root().size(); ++i) {
    const std::string type = ClassName(modules.String(absl::StrCat(i, "/type")).value_or(""));
    const std::string folder = modules.String(absl::StrCat(i, "/path")).value_or("");
    if (type == "Pooling" && !std::exchange(is_pooled, true)) {
      pooling_folder = folder;
    } else if (is_pooled && (type == "Dense" || type == "Normalize")) {
      layers.emplace_back(type, folder);
    } else if (type != "Dropout" && (type != "Transformer" || i > 0)) {
      status.Update(Unsupported("modules.json: module ", i, ", '", type,
                                "', is not supported there; export the whole model, with an ",
                                "output named sentence_embedding"));
    }
  }

  SentenceHead head;
  head.ReadPooling({files, pooling_folder + "/config.json", status});
  ABSL_RETURN_IF_ERROR(status);
  if (!pooling.empty()) {
    head.poolings_ = {pooling == "mean"  ? Pooling::kMean
                      : pooling == "cls" ? Pooling::kFirst
                                         : Pooling::kLast};
  }
  if (head.poolings_.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "no ", pooling_folder, "/config.json says how to pool its tokens; start the server with ",
        "--pooling mean, cls or last, as the model's card says"));
  }
  head.token_width_ = token_width;
  head.width_ = token_width * head.poolings_.size();
  for (const auto& [type, folder] : layers) {
    if (type == "Normalize") {
      head.layers_.emplace_back(Normalizing());
    } else {
      ABSL_RETURN_IF_ERROR(head.AddDense(files, folder));
    }
  }
  return head;
}

void SentenceHead::ReadPooling(const JsonFile& config) {
  pools_prompt_ = config.Bool("include_prompt").value_or(true);
  const nlohmann::json* modes = config.Find("pooling_mode");
  for (size_t i = 0; modes == nullptr && i < kPoolingNames.size(); ++i) {
    if (config.Bool(kPoolingNames[i].flag) == true) poolings_.push_back(static_cast<Pooling>(i));
  }
  for (size_t i = 0; modes != nullptr && i < modes->size(); ++i) {
    const std::string key = modes->is_array() ? absl::StrCat("pooling_mode/", i) : "pooling_mode";
    const auto* name =
        std::ranges::find(kPoolingNames, config.String(key).value_or(""), &PoolingName::mode);
    if (name == kPoolingNames.end() || i == kPoolingNames.size()) {
      return config.Refuse(key, "cls, max, mean, mean_sqrt_len_tokens, weightedmean or lasttoken");
    }
    poolings_.push_back(static_cast<Pooling>(name - kPoolingNames.begin()));
  }
}

absl::Status SentenceHead::AddDense(TextFiles files, const std::string& folder) {
  absl::Status status;
  const JsonFile config(files, folder + "/config.json", status);
  const auto inputs = static_cast<int64_t>(width_);
  if (config.Count("in_features") != inputs) config.Refuse("in_features", absl::StrCat(inputs));
  const int64_t outputs = config.Count("out_features").value_or(0);
  if (outputs == 0) config.Refuse("out_features", "a width");
  const bool has_bias = config.Bool("bias").value_or(true);
  const std::string name = ClassName(config.String("activation_function").value_or("Tanh"));
  const bool has_residual = config.Bool("use_residual").value_or(false);
  const auto is_of_sentence = [&](std::string_view key) {
    return config.String(key).value_or("sentence_embedding") == "sentence_embedding";
  };
  ABSL_RETURN_IF_ERROR(status);
  const auto* activation = std::ranges::find(kDenseActivations, name, &NamedActivation::name);
  if (activation == kDenseActivations.end()) {
    return Unsupported(folder, ": the activation ", name, " is not supported");
  }
  if (has_residual || !is_of_sentence("module_input_name") ||
      !is_of_sentence("module_output_name")) {
    return Unsupported(folder, ": use_residual, and other tensors than sentence_embedding, are ",
                       "not supported");
  }

  const std::string path = folder + "/model.safetensors";
  ABSL_ASSIGN_OR_RETURN(const std::optional<std::string> file, files(path));
  if (!file) {
    return absl::FailedPreconditionError(absl::StrCat(
        "there is no ", path, "; download it, or save the model again with sentence-transformers"));
  }
  auto weights = ReadSafetensor(*file, "linear.weight", {outputs, inputs});
  ABSL_RETURN_IF_ERROR(WithContext(weights.status(), path));
  auto bias =
      has_bias ? ReadSafetensor(*file, "linear.bias", {outputs}) : std::vector<float>(outputs);
  ABSL_RETURN_IF_ERROR(WithContext(bias.status(), path));
  layers_.emplace_back(Dense{*std::move(weights), *std::move(bias), activation->apply});
  width_ = outputs;
  return absl::OkStatus();
}

std::vector<float> SentenceHead::Apply(std::span<const float> tokens, size_t prompt_tokens) const {
  // A prompt may fill the model's limit, and leave nothing of the text.
  const size_t first =
      pools_prompt_ ? 0 : std::min(prompt_tokens, tokens.size() / token_width_ - 1);
  std::vector<float> vector;
  for (const Pooling pooling : poolings_) AppendPooled(pooling, tokens, first, vector);
  for (const auto& layer : layers_) {
    const auto* dense = std::get_if<Dense>(&layer);
    if (dense == nullptr) {
      Normalize(vector);
      continue;
    }
    std::vector<float> next = dense->bias;
    for (size_t i = 0; i < next.size(); ++i) {
      next[i] = dense->activation(next[i] + DotProduct(&dense->weights[i * vector.size()], vector));
    }
    vector = std::move(next);
  }
  return vector;
}

void SentenceHead::AppendPooled(Pooling pooling, std::span<const float> tokens, size_t first,
                                std::vector<float>& vector) const {
  size_t end = tokens.size() / token_width_;
  if (pooling == Pooling::kFirst) end = first + 1;
  if (pooling == Pooling::kLast) first = end - 1;
  vector.resize(vector.size() + token_width_, pooling == Pooling::kMax ? -HUGE_VALF : 0);
  const std::span<float> pooled = std::span(vector).last(token_width_);
  float total_weight = 0;
  for (size_t token = first; token < end; ++token) {
    const float* row = &tokens[token * token_width_];
    const float weight = pooling == Pooling::kWeightedMean ? static_cast<float>(token + 1) : 1;
    total_weight += weight;
    if (pooling == Pooling::kMax) {
      for (size_t i = 0; i < pooled.size(); ++i) pooled[i] = std::max(row[i], pooled[i]);
    } else {
      for (size_t i = 0; i < pooled.size(); ++i) pooled[i] += weight * row[i];
    }
  }
  if (pooling == Pooling::kMax) return;
  const float divisor = pooling == Pooling::kRootMean ? std::sqrt(total_weight) : total_weight;
  for (float& value : pooled) value /= divisor;
}

}  // namespace octavo
