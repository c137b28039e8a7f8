// Turns the protocol's messages into the bodies of REST replies.
#pragma once

#include <string>
#include <vector>

#include "inference/inference.pb.h"

namespace octavo {

struct RestResponse {
  std::string json;
  // The outputs asked for in binary, which follow the JSON.
  std::vector<std::string> binary;
};

// Whether any output is to be a JSON list.
bool WantsText(const inference::ModelInferRequest& request);
// About the most that those lists can take.
size_t MostJsonBytes(const inference::ModelInferRequest& request,
                     const inference::ModelInferResponse& response);

// The response must be the answer to the request.
RestResponse EncodeRestResponse(const inference::ModelInferRequest& request,
                                inference::ModelInferResponse response);

// Any other message, as stock clients read it: with zeros present, and integers not in quotes.
std::string ToRestJson(const google::protobuf::Message& message);

}  // namespace octavo
