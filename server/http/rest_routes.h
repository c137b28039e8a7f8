#pragma once

#include <vector>

#include "server/api/model_api.h"
#include "server/http/http_route.h"

namespace octavo {

// The Open Inference Protocol's REST routes, and Triton's for configuration, statistics and the
// repository.
std::vector<HttpRoute> RestRoutes(ModelApi& api);

}  // namespace octavo
