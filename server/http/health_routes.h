#pragma once

#include <vector>

#include "server/api/model_api.h"
#include "server/http/http_server.h"

namespace octavo {

// /v2/health/live and /v2/health/ready.
std::vector<HttpRoute> HealthRoutes(const ModelApi& api);

}  // namespace octavo
