#include "server/inference/text_json.h"

#include <array>
#include <charconv>
#include <utility>

#include "absl/strings/escaping.h"
#include "kernels/errors.h"
#include "server/core/log.h"
#include "server/inference/json_elements.h"
#include "server/inference/json_reader.h"
#include "server/inference/rest_request.h"
#include "server/text/text_call.h"

namespace octavo {
namespace {

using JsonTexts = google::protobuf::RepeatedPtrField<std::string>;

// A body whose texts are read even if they are not UTF-8, so that the fault gets its index.
class TextBody {
 public:
  explicit TextBody(std::string json) : json_(std::move(json)) {
    if (simdjson::validate_utf8(json_)) return;
    // The parser would refuse it all, so it gets a copy in ASCII.
    original_ = json_;
    for (char& c : json_) c = c < 0 ? '?' : c;
  }

  // Reads the members that all requests have, and gives `visit` the others.
  template <typename Request>
  absl::Status Read(Request& request, MemberVisitor visit) {
    json_.reserve(json_.size() + kJsonPadding);
    start_ = json_.data();
    ABSL_RETURN_IF_ERROR(
        ReadJsonBody(std::move(json_), [&](std::string_view key, JsonValue value) -> absl::Status {
          if (key == "model") return ReadString(key, value, *request.mutable_model());
          if (key == "version") return ReadString(key, value, *request.mutable_version());
          if (key != "truncate") return visit(key, value);
          ABSL_ASSIGN_OR_RETURN(const bool truncate, ReadBool(key, value));
          request.set_truncate(truncate);
          return absl::OkStatus();
        }));
    return original_.empty() ? absl::OkStatus() : Invalid("the body is not UTF-8");
  }

  // Half of a surrogate pair gets through, for the check that texts of every transport meet.
  absl::Status ReadText(std::string_view name, JsonValue value, std::string& text) const {
    const std::string_view token = JsonToken(value);
    if (!token.starts_with('"')) return WrongKind(name, value, "a string");
    if (!original_.empty() &&
        !simdjson::validate_utf8(&original_[token.data() - start_], token.size())) {
      return Invalid(name, ": it is not UTF-8");
    }
    text = value.get_wobbly_string().value();
    return absl::OkStatus();
  }

  // One string, or a list of them.
  absl::Status ReadTexts(std::string_view name, JsonValue list, JsonTexts& texts) const {
    const auto read = [&](JsonValue value) -> absl::Status {
      const std::string subject = absl::StrCat("text at index ", texts.size());
      ABSL_RETURN_IF_ERROR(CheckTextCount(texts.size() + 1));
      if (StartsTokenIds(value)) {
        return Invalid(subject, ": token ids are not accepted, since they may be another ",
                       "vocabulary's; send text. With LangChain, pass ",
                       "check_embedding_ctx_length=False to OpenAIEmbeddings");
      }
      return ReadText(subject, value, *texts.Add());
    };
    if (JsonToken(list).starts_with('"')) return read(list);
    if (JsonToken(list) != "[") return WrongKind(name, list, "a string or a list of strings");
    return ReadList(name, list, read);
  }

 private:
  // A number, or a list that starts with one. The text ends with a zero byte, and so does the
  // search.
  static bool StartsTokenIds(JsonValue& value) {
    const char* next = value.raw_json_token().data();
    if (*next == '[') ++next;
    while (*next == ' ' || *next == '\n' || *next == '\r' || *next == '\t') ++next;
    return *next >= '0' && *next <= '9';
  }

  std::string json_;
  std::string original_;
  const char* start_ = nullptr;
};

absl::StatusOr<uint32_t> ReadPositive(std::string_view name, JsonValue value) {
  int64_t number = 0;
  if (ParseJsonInteger(JsonToken(value), number) && number > 0) {
    return std::min<int64_t>(number, std::numeric_limits<uint32_t>::max());
  }
  return WrongKind(name, value, "a whole number from 1");
}

template <typename T, typename Message, typename Setter>
absl::Status SetField(const absl::StatusOr<T>& value, Message& message, Setter set) {
  if (value.ok()) (message.*set)(*value);
  return value.status();
}

absl::Status ReadDocument(const TextBody& body, JsonValue value, JsonTexts& texts) {
  const std::string subject = absl::StrCat("text at index ", texts.size());
  ABSL_RETURN_IF_ERROR(CheckTextCount(texts.size() + 1));
  std::string& text = *texts.Add();
  if (JsonToken(value) != "{") return body.ReadText(subject, value, text);
  bool has_text = false;
  ABSL_RETURN_IF_ERROR(ReadObject(subject, value, [&](std::string_view key, JsonValue member) {
    has_text |= key == "text";
    return key == "text" ? body.ReadText(subject, member, text) : absl::OkStatus();
  }));
  return has_text ? absl::OkStatus() : Invalid(subject, ": the document has no member 'text'");
}

// Cohere's options that would change the scores, and so cannot be ignored.
absl::Status CheckRerankOption(std::string_view key, JsonValue value) {
  if (key == "max_chunks_per_doc" && JsonToken(value) != "1") {
    return WrongKind(key, value, "1, since a long document is cut and not split");
  }
  if (key != "rank_fields") return absl::OkStatus();
  return ReadList(key, value, [&](JsonValue field) {
    if (JsonToken(field) == R"("text")") return absl::OkStatus();
    return Invalid("rank_fields may name only 'text'; join the fields into it");
  });
}

// Read as a double and then rounded to a float, it is the same number.
std::string FormatScore(float score) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), double{score}).ptr};
}

template <typename Response>
void EndTextJson(const Response& response, std::string& json) {
  absl::StrAppend(&json, R"(],"model":)", QuoteJson(response.model()),
                  R"(,"usage":{"prompt_tokens":)", response.tokens(), R"(,"total_tokens":)",
                  response.tokens(), R"(},"truncated_texts":)", response.truncated_texts(), "}");
}

}  // namespace

absl::Status DecodeTextJson(std::string json, JsonEmbed& call) {
  using Request = v1::EmbedRequest;
  Request& request = call.request;
  TextBody body(std::move(json));
  std::string format = "float";
  ABSL_RETURN_IF_ERROR(body.Read(request, [&](std::string_view key, JsonValue value) {
    if (key == "input") return body.ReadTexts(key, value, *request.mutable_texts());
    if (key == "encoding_format") return ReadString(key, value, format);
    if (key == "prompt_name") return ReadString(key, value, *request.mutable_prompt_name());
    if (key == "normalize") return SetField(ReadBool(key, value), request, &Request::set_normalize);
    if (key != "dimensions") return absl::OkStatus();
    return SetField(ReadPositive(key, value), request, &Request::set_dimensions);
  }));
  call.base64 = format == "base64";
  if (!call.base64 && format != "float") {
    return Invalid("encoding_format is '", format, "' but must be float or base64");
  }
  return request.texts().empty() ? Invalid("input is missing or empty") : absl::OkStatus();
}

absl::Status DecodeTextJson(std::string json, JsonRerank& call) {
  using Request = v1::RerankRequest;
  Request& request = call.request;
  TextBody body(std::move(json));
  const auto read_document = [&](JsonValue value) {
    return ReadDocument(body, value, *request.mutable_texts());
  };
  ABSL_RETURN_IF_ERROR(
      body.Read(request, [&](std::string_view key, JsonValue value) -> absl::Status {
        if (key == "query") return body.ReadText(key, value, *request.mutable_query());
        if (key == "documents") return ReadList(key, value, read_document);
        if (key == "top_n") return SetField(ReadPositive(key, value), request, &Request::set_top_n);
        if (key == "raw_scores")
          return SetField(ReadBool(key, value), request, &Request::set_raw_scores);
        if (key == "max_tokens_per_doc") {
          return SetField(ReadPositive(key, value), request, &Request::set_max_tokens_per_text);
        }
        if (key != "return_documents") return CheckRerankOption(key, value);
        ABSL_ASSIGN_OR_RETURN(call.returns_documents, ReadBool(key, value));
        return absl::OkStatus();
      }));
  if (!request.has_query()) return Invalid("query is missing");
  return request.texts().empty() ? Invalid("documents is missing or empty") : absl::OkStatus();
}

absl::Status DecodeTextJson(std::string json, JsonClassify& call) {
  v1::ClassifyRequest& request = call.request;
  TextBody body(std::move(json));
  ABSL_RETURN_IF_ERROR(body.Read(request, [&](std::string_view key, JsonValue value) {
    if (key == "input") return body.ReadTexts(key, value, *request.mutable_texts());
    if (key == "text_pairs") {
      return WithContext(body.ReadTexts(key, value, *request.mutable_text_pairs()), key);
    }
    if (key != "raw_scores") return absl::OkStatus();
    return SetField(ReadBool(key, value), request, &v1::ClassifyRequest::set_raw_scores);
  }));
  return request.texts().empty() ? Invalid("input is missing or empty") : absl::OkStatus();
}

std::string EncodeTextJson(const JsonEmbed& call) {
  std::string json = R"({"object":"list","data":[)";
  for (int i = 0; i < call.response.embeddings_size(); ++i) {
    const auto& values = call.response.embeddings(i).values();
    const std::string_view bytes(reinterpret_cast<const char*>(values.data()),
                                 values.size() * sizeof(float));
    absl::StrAppend(&json, i > 0 ? "," : "", R"({"object":"embedding","index":)", i,
                    R"(,"embedding":)");
    if (call.base64) {
      absl::StrAppend(&json, "\"", absl::Base64Escape(bytes), "\"");
    } else {
      AppendJsonElements(DataType::kFloat32, bytes, json);
    }
    json += '}';
  }
  EndTextJson(call.response, json);
  return json;
}

std::string EncodeTextJson(const JsonRerank& call) {
  std::string json = R"({"results":[)";
  for (const v1::RankedText& ranked : call.response.results()) {
    absl::StrAppend(&json, json.ends_with('[') ? "" : ",", R"({"index":)", ranked.index(),
                    R"(,"relevance_score":)", FormatScore(ranked.score()));
    if (call.returns_documents) {
      const std::string& text = call.request.texts(static_cast<int>(ranked.index()));
      absl::StrAppend(&json, R"(,"document":{"text":)", QuoteJson(text), "}");
    }
    json += '}';
  }
  EndTextJson(call.response, json);
  return json;
}

std::string EncodeTextJson(const JsonClassify& call) {
  const auto members = [](const v1::LabelScore& entry) {
    return absl::StrCat(R"("label":)", QuoteJson(entry.label()), R"(,"score":)",
                        FormatScore(entry.score()));
  };
  std::string json = R"({"object":"list","data":[)";
  for (int i = 0; i < call.response.classifications_size(); ++i) {
    const auto& labels = call.response.classifications(i).labels();
    absl::StrAppend(&json, i > 0 ? "," : "", R"({"index":)", i, ",", members(labels[0]),
                    R"(,"labels":[)");
    for (const v1::LabelScore& entry : labels) {
      absl::StrAppend(&json, json.ends_with('[') ? "{" : ",{", members(entry), "}");
    }
    json += "]}";
  }
  EndTextJson(call.response, json);
  return json;
}

}  // namespace octavo
