#pragma once

#include <vector>

#include "server/http/http_route.h"
#include "server/text/text_api.h"

namespace octavo {

// OpenAI's routes for embeddings and models, Cohere's for reranking, and one for classification.
std::vector<HttpRoute> TextRoutes(const TextApi& api);

}  // namespace octavo
