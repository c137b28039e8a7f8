#pragma once

#include "server/http/http_route.h"
#include "server/inference/model_api.h"

namespace octavo {

// Runs the model and version that are the request's arguments, and waits for the answer.
HttpReply AnswerInfer(const ModelApi& api, HttpRequest& http);

}  // namespace octavo
