#include "server/http/rest_routes.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "kernels/errors.h"
#include "server/core/log.h"
#include "server/http/infer_route.h"
#include "server/inference/missing_features.h"
#include "server/inference/rest_request.h"
#include "server/inference/rest_response.h"

namespace octavo {
namespace {

using Json = absl::StatusOr<std::string>;

// A request about the model that the path names.
template <typename Request>
Request About(const HttpRequest& http) {
  Request request;
  request.set_name(http.Argument(0));
  request.set_version(http.Argument(1));
  return request;
}

template <typename Request>
absl::StatusOr<Request> Receive(HttpRequest& http) {
  ABSL_RETURN_IF_ERROR(http.body().status);
  std::string& json = http.body().json;
  ABSL_RETURN_IF_ERROR(http.account().request.GrowTo(DecodingBytes(json)));
  Request request;
  ABSL_RETURN_IF_ERROR(DecodeRestRequest(std::move(json), request));
  return request;
}

Json ServerMetadata(ModelApi&, HttpRequest&) {
  inference::ServerMetadataResponse response;
  ModelApi::ServerMetadata(response);
  return ToRestJson(response);
}

Json Metadata(ModelApi& api, HttpRequest& http) {
  inference::ModelMetadataResponse response;
  ABSL_RETURN_IF_ERROR(api.ModelMetadata(About<inference::ModelMetadataRequest>(http), response));
  return ToRestJson(response);
}

Json Config(ModelApi& api, HttpRequest& http) {
  inference::ModelConfigResponse response;
  ABSL_RETURN_IF_ERROR(api.Config(About<inference::ModelConfigRequest>(http), response));
  return ToRestJson(response.config());
}

Json Stats(ModelApi& api, HttpRequest& http) {
  inference::ModelStatisticsResponse response;
  ABSL_RETURN_IF_ERROR(api.Statistics(About<inference::ModelStatisticsRequest>(http), response));
  return ToRestJson(response);
}

Json Index(ModelApi& api, HttpRequest& http) {
  ABSL_ASSIGN_OR_RETURN(const auto request, Receive<inference::RepositoryIndexRequest>(http));
  inference::RepositoryIndexResponse response;
  ABSL_RETURN_IF_ERROR(api.Index(request, response));
  const auto append = [](std::string* json, const auto& model) { *json += ToRestJson(model); };
  return absl::StrCat("[", absl::StrJoin(response.models(), ",", append), "]");
}

template <typename Request, absl::Status (ModelApi::*kChange)(const Request&)>
Json Control(ModelApi& api, HttpRequest& http) {
  ABSL_ASSIGN_OR_RETURN(Request request, Receive<Request>(http));
  request.set_model_name(http.Argument(0));
  ABSL_RETURN_IF_ERROR((api.*kChange)(request));
  return "{}";
}

// KServe's client takes 503, and no other failure, to mean that a model is not ready.
HttpReply ModelReady(const ModelApi& api, const HttpRequest& http) {
  const absl::Status status = api.FindReady(http.Argument(0), http.Argument(1)).status();
  if (absl::IsNotFound(status)) return ErrorReply(status);
  return {status.ok() ? 200 : 503, absl::StrCat(R"({"name":)", QuoteJson(http.Argument(0)),
                                                R"(,"ready":)", status.ok() ? "true}" : "false}")};
}

}  // namespace

std::vector<HttpRoute> RestRoutes(ModelApi& api) {
  using enum HttpRoute::Kind;
  const auto json = [&api](Json (*answer)(ModelApi&, HttpRequest&)) {
    return [&api, answer](HttpRequest& http) {
      Json body = answer(api, http);
      http.Respond(body.ok() ? HttpReply{.body = *std::move(body)} : ErrorReply(body.status()));
    };
  };
  const auto live = [](HttpRequest& http) { http.Respond({200, R"({"live":true})"}); };
  // The protocol's text names the key `live`, and KServe's client reads `ready`.
  const auto ready = [&api](HttpRequest& http) {
    http.Respond(api.ready() ? HttpReply{200, R"({"live":true,"ready":true})"}
                             : HttpReply{503, R"({"live":true,"ready":false})"});
  };
  const auto infer = [&api](HttpRequest& http) { AnswerInfer(api, http); };
  const auto model_ready = [&api](HttpRequest& http) { http.Respond(ModelReady(api, http)); };

  std::vector<HttpRoute> routes = {{"GET", "/v2/models/stats", json(Stats)}};
  for (const std::string model : {"/v2/models/*", "/v2/models/*/versions/*"}) {
    routes.insert(routes.end(), {{"POST", model + "/infer", infer},
                                 {"GET", model, json(Metadata)},
                                 {"GET", model + "/ready", model_ready},
                                 {"GET", model + "/config", json(Config)},
                                 {"GET", model + "/stats", json(Stats)}});
  }
  routes.insert(
      routes.end(),
      {{"GET", "/v2", json(ServerMetadata)},
       {"GET", "/v2/health/live", live, kHealthCheck},
       {"GET", "/v2/health/ready", ready, kHealthCheck},
       {"POST", "/v2/repository/index", json(Index)},
       {"POST", "/v2/repository/models/*/load",
        json(Control<inference::RepositoryModelLoadRequest, &ModelApi::Load>), kSlow},
       {"POST", "/v2/repository/models/*/unload",
        json(Control<inference::RepositoryModelUnloadRequest, &ModelApi::Unload>), kSlow}});
  for (const MissingFeature& feature : MissingFeatures()) {
    const auto refuse = [refusal = feature.refusal](HttpRequest& http) {
      http.Respond(ErrorReply(refusal));
    };
    for (const std::string_view path : feature.paths) {
      routes.push_back({"", std::string(path), refuse});
    }
  }
  return routes;
}

}  // namespace octavo
