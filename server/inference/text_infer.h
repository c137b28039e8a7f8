// Texts in the Open Inference Protocol. In place of its own inputs, a text model takes the BYTES
// input `text`, perhaps with `query` or `text_pair`, and gives `embedding` or `scores`.
#pragma once

#include "absl/status/statusor.h"
#include "inference/inference.pb.h"
#include "server/core/signature.h"
#include "server/text/text_call.h"

namespace octavo {

// Whether the request has such an input.
bool HasTextInput(const inference::ModelInferRequest& request);

// The work views the request. `task` is the model's own.
absl::StatusOr<TextWork> DecodeTextInputs(const inference::ModelInferRequest& request,
                                          TextTask task);

// FP32, with a row for each text.
ServedTensor TextOutput(const TextModel& text);

}  // namespace octavo
