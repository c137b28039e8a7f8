#include "server/http/health_routes.h"

namespace octavo {

std::vector<HttpRoute> HealthRoutes(const ModelApi& api) {
  const auto live = [] { return HttpReply{200, R"({"live":true})"}; };
  // The protocol's text names the key `live`, and KServe's client reads `ready`.
  const auto ready = [&api] {
    return api.ready() ? HttpReply{200, R"({"live":true,"ready":true})"}
                       : HttpReply{503, R"({"live":true,"ready":false})"};
  };
  return {{.path = "/v2/health/live", .get = live, .open = true},
          {.path = "/v2/health/ready", .get = ready, .open = true}};
}

}  // namespace octavo
