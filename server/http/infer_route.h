#pragma once

#include "server/api/model_api.h"
#include "server/http/http_route.h"

namespace octavo {

// Runs the model and version that are the request's arguments, and waits for the answer.
HttpReply AnswerInfer(const ModelApi& api, HttpRequest& http);

}  // namespace octavo
