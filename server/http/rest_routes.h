#pragma once

#include <vector>

#include "server/http/http_route.h"
#include "server/inference/model_api.h"

namespace octavo {

// The Open Inference Protocol's REST routes, and Triton's for configuration, statistics and the
// repository.
std::vector<HttpRoute> RestRoutes(ModelApi& api);

}  // namespace octavo
