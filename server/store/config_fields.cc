#include "server/store/config_fields.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <array>
#include <utility>

#include "inference/model_config.pb.h"
#include "kernels/errors.h"
#include "server/store/text_errors.h"

namespace octavo {
namespace {

using google::protobuf::Descriptor;
using Lexer = google::protobuf::io::Tokenizer;

// triton_config.cc honours or refuses the other fields. A test holds both to docs/configuration.md.
constexpr auto kIgnoredFields = std::to_array<std::string_view>({
    "cc_model_filenames",
    "dynamic_batching.default_priority_level",
    "dynamic_batching.default_queue_policy",
    "dynamic_batching.preferred_batch_size",
    "dynamic_batching.preserve_ordering",
    "dynamic_batching.priority_levels",
    "dynamic_batching.priority_queue_policy",
    "instance_group",
    "metric_tags",
    "model_metrics",
    "model_operations",
    "model_warmup",
    "optimization",
    "response_cache",
    "sequence_batching.direct",
    "sequence_batching.max_sequence_idle_microseconds",
    "sequence_batching.oldest",
});

constexpr int kMaxNesting = 32;

class FieldSorter {
 public:
  explicit FieldSorter(std::string_view text)
      : stream_(text.data(), static_cast<int>(text.size())), tokens_(&stream_, &errors_) {
    tokens_.set_comment_style(Lexer::SH_COMMENT_STYLE);
    tokens_.set_allow_f_after_float(true);
    tokens_.Next();
  }

  absl::StatusOr<ConfigFields> Sort() && {
    const Scope top{inference::ModelConfig::descriptor()};
    while (errors_.status.ok() && !At(Lexer::TYPE_END)) errors_.status.Update(ReadField(top));
    ABSL_RETURN_IF_ERROR(errors_.status);
    return std::move(fields_);
  }

 private:
  struct Scope {
    // Null unless the field is a known message.
    const Descriptor* type = nullptr;
    std::string path;
    bool kept = true;
    int depth = 0;
  };

  absl::Status ReadField(const Scope& outer) {
    if (!At(Lexer::TYPE_IDENTIFIER)) return Expected("the name of a field");
    const std::string name = tokens_.current().text;
    const auto* field = outer.type == nullptr ? nullptr : outer.type->FindFieldByName(name);
    Scope scope{.kept = false, .depth = outer.depth + 1};
    if (outer.type != nullptr) scope.path = outer.path.empty() ? name : outer.path + "." + name;
    if (field != nullptr) {
      const bool ignored = std::ranges::count(kIgnoredFields, scope.path) > 0;
      if (ignored) fields_.ignored.insert(scope.path);
      scope.type = field->message_type();
      scope.kept = outer.kept && !ignored;
    } else if (outer.type != nullptr) {
      fields_.unknown.insert(scope.path);
    }
    const size_t start = fields_.rest.size();
    Take(scope);
    if (!TakeIf(":", scope)) {
      if (!At("[") && !At("{") && !At("<")) return Expected("':' after '" + name + "'");
      if (scope.kept) fields_.rest += ':';
    }
    ABSL_RETURN_IF_ERROR(TakeIf("[", scope) ? ReadListItems(scope) : ReadValue(scope));
    if (!TakeIf(",", scope)) TakeIf(";", scope);
    if (scope.path == "parameters") DropForeignParameters(start);
    return absl::OkStatus();
  }

  // Those for Triton's backends are ignored, and so their values must not be checked.
  void DropForeignParameters(size_t start) {
    const std::string text = fields_.rest.substr(start);
    for (const char* key : {"'quantize'", "\"quantize\"", "'pooling'", "\"pooling\""}) {
      if (text.find(key) != std::string::npos) return;
    }
    fields_.rest.replace(start, text.size(), std::ranges::count(text, '\n'), '\n');
    fields_.ignored.insert("parameters");
  }

  absl::Status ReadListItems(const Scope& scope) {
    if (TakeIf("]", scope)) return absl::OkStatus();
    do {
      ABSL_RETURN_IF_ERROR(ReadValue(scope));
    } while (TakeIf(",", scope));
    return TakeIf("]", scope) ? absl::OkStatus() : Expected("',' or ']'");
  }

  absl::Status ReadValue(const Scope& scope) {
    if (At("{") || At("<")) return ReadMessage(scope, At("{") ? "}" : ">");
    TakeIf("-", scope);
    if (At(Lexer::TYPE_SYMBOL) || At(Lexer::TYPE_END)) return Expected("a value");
    const bool is_string = At(Lexer::TYPE_STRING);
    do {
      Take(scope);
    } while (is_string && At(Lexer::TYPE_STRING));
    return absl::OkStatus();
  }

  absl::Status ReadMessage(const Scope& scope, std::string_view closer) {
    if (scope.depth > kMaxNesting) return Fault("messages nest past the limit of ", kMaxNesting);
    Take(scope);
    while (!TakeIf(closer, scope)) {
      if (At(Lexer::TYPE_END)) return Expected(absl::StrCat("'", closer, "'"));
      ABSL_RETURN_IF_ERROR(ReadField(scope));
    }
    return absl::OkStatus();
  }

  bool At(Lexer::TokenType type) const { return tokens_.current().type == type; }
  bool At(std::string_view symbol) const { return tokens_.current().text == symbol; }

  void Take(const Scope& scope) {
    const Lexer::Token& token = tokens_.current();
    fields_.rest.append(token.line - std::exchange(line_, token.line), '\n');
    if (scope.kept) absl::StrAppend(&fields_.rest, " ", token.text);
    tokens_.Next();
  }

  bool TakeIf(std::string_view symbol, const Scope& scope) {
    if (!At(symbol)) return false;
    Take(scope);
    return true;
  }

  template <typename... Parts>
  absl::Status Fault(const Parts&... parts) const {
    return Invalid("line ", tokens_.current().line + 1, ": ", parts...);
  }

  absl::Status Expected(std::string_view wanted) const {
    constexpr size_t kMaxQuoted = 40;
    if (At(Lexer::TYPE_END)) return Fault("expected ", wanted, ", but the file ends");
    return Fault("expected ", wanted, ", but found ", tokens_.current().text.substr(0, kMaxQuoted));
  }

  TextErrors errors_;
  google::protobuf::io::ArrayInputStream stream_;
  Lexer tokens_;
  int line_ = 0;
  ConfigFields fields_;
};

}  // namespace

absl::StatusOr<ConfigFields> SortConfigFields(std::string_view text) {
  return FieldSorter(text).Sort();
}

}  // namespace octavo
