#pragma once

#include "server/http/http_route.h"
#include "server/inference/model_api.h"

namespace octavo {

// Runs the model and version that are the request's arguments, and responds once that is done.
void AnswerInfer(const ModelApi& api, HttpRequest& http);

}  // namespace octavo
