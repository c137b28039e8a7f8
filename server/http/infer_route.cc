#include "server/http/infer_route.h"

#include <memory>
#include <new>
#include <utility>

#include "absl/strings/numbers.h"
#include "kernels/errors.h"
#include "server/inference/rest_request.h"
#include "server/inference/rest_response.h"

namespace octavo {
namespace {

struct InferMessages {
  inference::ModelInferRequest request;
  inference::ModelInferResponse response;
};

absl::Status Decode(const ModelApi& api, HttpRequest& http,
                    inference::ModelInferRequest& request) try {
  ABSL_RETURN_IF_ERROR(api.FindReady(request.model_name(), request.model_version()).status());
  HttpBody& body = http.body();
  ABSL_RETURN_IF_ERROR(body.status);
  const std::string_view header = http.Header(kJsonLengthHeader);
  size_t json_bytes = 0;
  if (!header.empty() && !absl::SimpleAtoi(header, &json_bytes)) {
    return Invalid(kJsonLengthHeader, " is '", header, "' but must be a number of bytes");
  }
  if (body.json.size() < json_bytes) {
    return Invalid(kJsonLengthHeader, " is ", json_bytes, ", but the body has ", body.json.size(),
                   " bytes");
  }
  MemoryCharge& charge = http.account().request;
  const size_t binary = body.binary.size();
  ABSL_RETURN_IF_ERROR(charge.GrowTo(DecodingBytes(body.json) + 2 * binary));
  ABSL_RETURN_IF_ERROR(
      DecodeRestRequest(std::move(body.json), std::move(body.binary), api.limits(), request));
  charge.ShrinkTo(request.SpaceUsedLong());
  return absl::OkStatus();
} catch (const std::bad_alloc& failure) {
  return OutOfMemory(failure);
}

HttpReply Encode(std::unique_ptr<InferMessages> messages) {
  RestResponse rest = EncodeRestResponse(messages->request, std::move(messages->response));
  HttpReply reply{.body = std::move(rest.json), .attachments = std::move(rest.binary)};
  if (!reply.attachments.empty()) {
    reply.content_type = "application/octet-stream";
    reply.headers = {{kJsonLengthHeader, absl::StrCat(reply.body.size())}};
  }
  return reply;
}

}  // namespace

void AnswerInfer(const ModelApi& api, HttpRequest& http) {
  std::unique_ptr<Job> job = NewJob(http);
  auto messages = std::make_unique<InferMessages>();
  auto& [request, response] = *messages;
  request.set_model_name(http.Argument(0));
  request.set_model_version(http.Argument(1));
  if (const absl::Status status = Decode(api, http, request); !status.ok()) {
    if (!request.id().empty()) job->id = request.id();
    api.Refuse(std::move(job), request.model_name(), request.model_version(), status);
    return http.Respond(ErrorReply(status));
  }
  http.account().wants_text = WantsText(request);
  api.Infer(std::move(job), request, response,
            [&http, messages = std::move(messages)](const absl::Status& status) mutable {
              if (!status.ok()) {
                messages.reset();
                return RespondWithTimes(http, ErrorReply(status));
              }
              const size_t text_bytes = MostJsonBytes(messages->request, messages->response);
              http.Process(text_bytes / 8, [&http, messages = std::move(messages)]() mutable {
                RespondWithTimes(http, Encode(std::move(messages)));
              });
            });
}

}  // namespace octavo
