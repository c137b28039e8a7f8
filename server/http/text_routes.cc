#include "server/http/text_routes.h"

#include <memory>
#include <new>
#include <utility>

#include "absl/strings/str_join.h"
#include "kernels/errors.h"
#include "server/core/log.h"
#include "server/inference/rest_request.h"
#include "server/inference/text_json.h"

namespace octavo {
namespace {

// OpenAI's clients read `error`, and Cohere's `message`.
HttpReply TextErrorReply(const absl::Status& status) {
  const int http_status = HttpStatus(status.code());
  const std::string message = QuoteMessage(status);
  const bool is_callers = http_status < 500 && !absl::IsResourceExhausted(status);
  return {http_status,
          absl::StrCat(R"({"error":{"message":)", message, R"(,"type":")",
                       is_callers ? "invalid_request_error" : "server_error", R"(","code":")",
                       absl::StatusCodeToString(status.code()), R"("},"message":)", message, "}")};
}

template <typename Call>
absl::Status DecodeTextBody(HttpRequest& http, Call& call) try {
  ABSL_RETURN_IF_ERROR(http.body().status);
  std::string& json = http.body().json;
  CallAccount& account = http.account();
  ABSL_RETURN_IF_ERROR(account.request.GrowTo(DecodingBytes(json) + json.size()));
  const size_t body_bytes = json.size();
  ABSL_RETURN_IF_ERROR(DecodeTextJson(std::move(json), call));
  account.request.ShrinkTo(call.request.SpaceUsedLong());
  account.wants_text = true;
  if constexpr (std::is_same_v<Call, JsonRerank>) {
    if (call.returns_documents) return account.reply.GrowTo(3 * body_bytes);
  }
  return absl::OkStatus();
} catch (const std::bad_alloc& failure) {
  return OutOfMemory(failure);
}

template <typename Call, auto kMethod>
void AnswerText(const TextApi& api, HttpRequest& http) {
  std::unique_ptr<Job> job = NewJob(http);
  auto call = std::make_unique<Call>();
  auto& request = call->request;
  auto& response = call->response;
  if (const absl::Status status = DecodeTextBody(http, *call); !status.ok()) {
    api.Refuse(std::move(job), request.model(), status);
    return http.Respond(TextErrorReply(status));
  }
  (api.*kMethod)(std::move(job), request, response,
                 [&http, call = std::move(call)](const absl::Status& status) mutable {
                   if (!status.ok()) {
                     call.reset();
                     return RespondWithTimes(http, TextErrorReply(status));
                   }
                   http.Process(http.account().reply.bytes() / 8,
                                [&http, call = std::move(call)]() mutable {
                                  HttpReply reply{.body = EncodeTextJson(*call)};
                                  call.reset();
                                  RespondWithTimes(http, std::move(reply));
                                });
                 });
}

std::string DescribeTextModel(const Model& model, const TextModel& text) {
  std::string json = absl::StrCat(R"({"id":)", QuoteJson(model.name),
                                  R"(,"object":"model","created":0,"owned_by":"octavo","task":")",
                                  TaskName(text.task()), R"(","max_tokens":)", text.max_tokens());
  if (text.CheckTask(TextTask::kEmbed).ok())
    absl::StrAppend(&json, R"(,"dimensions":)", text.width());
  return json + "}";
}

HttpReply ListTextModels(const TextApi& api) {
  const auto append = [](std::string* json, const std::shared_ptr<const Model>& model) {
    *json += DescribeTextModel(*model, **TextSideOf(*model));
  };
  return {.body = absl::StrCat(R"({"object":"list","data":[)",
                               absl::StrJoin(api.Models(), ",", append), "]}")};
}

HttpReply ShowTextModel(const TextApi& api, const std::string& name) {
  const auto model = api.Find(name, "", TextTask::kEmbed);
  const absl::StatusOr<const TextModel*> text = model.ok() ? TextSideOf(**model) : model.status();
  if (!text.ok()) return TextErrorReply(text.status());
  return {.body = DescribeTextModel(**model, **text)};
}

}  // namespace

std::vector<HttpRoute> TextRoutes(const TextApi& api) {
  const auto with_api = [&api](void (*answer)(const TextApi&, HttpRequest&)) {
    return [&api, answer](HttpRequest& http) { answer(api, http); };
  };
  const auto rerank = with_api(AnswerText<JsonRerank, &TextApi::Rerank>);
  return {
      {"POST", "/v1/embeddings", with_api(AnswerText<JsonEmbed, &TextApi::Embed>)},
      {"POST", "/v1/rerank", rerank},
      {"POST", "/v2/rerank", rerank},
      {"POST", "/v1/classify", with_api(AnswerText<JsonClassify, &TextApi::Classify>)},
      {"GET", "/v1/models", [&api](HttpRequest& http) { http.Respond(ListTextModels(api)); }},
      {"GET", "/v1/models/*",
       [&api](HttpRequest& http) { http.Respond(ShowTextModel(api, http.Argument(0))); }},
  };
}

}  // namespace octavo
