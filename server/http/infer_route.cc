#include "server/http/infer_route.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <limits>
#include <new>
#include <utility>

#include "absl/strings/numbers.h"
#include "kernels/errors.h"
#include "server/inference/rest_request.h"
#include "server/inference/rest_response.h"

namespace octavo {
namespace {

constexpr char kJsonLengthHeader[] = "Inference-Header-Content-Length";

// How often a waiting request looks whether its client has left.
constexpr auto kWatchInterval = std::chrono::milliseconds(20);

// The body is split as it arrives, so that a lone binary tensor is aligned, and needs no copy.
absl::Status Receive(const ModelApi& api, HttpRequest& http, Job& job,
                     inference::ModelInferRequest& request) try {
  ABSL_RETURN_IF_ERROR(api.FindReady(request.model_name(), request.model_version()).status());
  const std::string header = http.Header(kJsonLengthHeader);
  size_t json_bytes = std::numeric_limits<size_t>::max();
  if (!header.empty() && !absl::SimpleAtoi(header, &json_bytes)) {
    return Invalid(kJsonLengthHeader, " is '", header, "' but must be a number of bytes");
  }
  const size_t expected = http.ExpectedBytes();
  std::string json;
  std::string binary;
  json.reserve(std::min(json_bytes, expected) + kJsonPadding);
  binary.reserve(expected - std::min(json_bytes, expected));
  ABSL_RETURN_IF_ERROR(http.ReadBody([&](std::string_view piece) {
    const size_t head = std::min(piece.size(), json_bytes - json.size());
    json += piece.substr(0, head);
    binary += piece.substr(head);
  }));
  // As over gRPC, the upload is no part of the request's time.
  job.arrival = Clock::now();
  if (!header.empty() && json.size() < json_bytes) {
    return Invalid(kJsonLengthHeader, " is ", json_bytes, ", but the body has ", json.size(),
                   " bytes");
  }
  return DecodeRestRequest(std::move(json), std::move(binary), api.limits(), request);
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory while decoding the request");
}

absl::Status Run(const ModelApi& api, const HttpRequest& http, std::unique_ptr<Job> job,
                 const inference::ModelInferRequest& request,
                 inference::ModelInferResponse& response) {
  std::atomic<bool> abandoned = false;
  job->cancelled = [&abandoned] { return abandoned.load(); };
  std::promise<absl::Status> promise;
  std::future<absl::Status> answer = promise.get_future();
  api.Infer(std::move(job), request, response,
            [promise = std::move(promise)](absl::Status status) mutable {
              promise.set_value(std::move(status));
            });
  while (answer.wait_for(kWatchInterval) == std::future_status::timeout) {
    if (http.Abandoned()) abandoned = true;
  }
  return answer.get();
}

}  // namespace

HttpReply AnswerInfer(const ModelApi& api, HttpRequest& http) {
  auto job = std::make_unique<Job>();
  job->id = http.Header("X-Request-Id");
  inference::ModelInferRequest request;
  request.set_model_name(http.Argument(0));
  request.set_model_version(http.Argument(1));
  if (const absl::Status status = Receive(api, http, *job, request); !status.ok()) {
    if (!request.id().empty()) job->id = request.id();
    api.Refuse(std::move(job), request.model_name(), request.model_version(), status);
    return ErrorReply(status);
  }
  inference::ModelInferResponse response;
  if (const absl::Status status = Run(api, http, std::move(job), request, response); !status.ok()) {
    return ErrorReply(status);
  }
  RestResponse rest = EncodeRestResponse(request, std::move(response));
  HttpReply reply{.body = std::move(rest.json), .attachments = std::move(rest.binary)};
  if (!reply.attachments.empty()) {
    reply.content_type = "application/octet-stream";
    reply.headers = {{kJsonLengthHeader, absl::StrCat(reply.body.size())}};
  }
  return reply;
}

}  // namespace octavo
