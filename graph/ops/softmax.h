// ONNX's Softmax and LogSoftmax, and the form that attention layers fuse into.
#pragma once

#include "graph/op.h"

namespace octavo {

// Whether `op` is a Softmax, of any opset, along only the last axis of an input of `rank`.
bool IsSoftmaxOfLastAxis(const Op& op, size_t rank);

// Softmax(input * scale + mask) along the last axis. The optional mask has that axis in full.
OpPtr MaskedSoftmax(float scale);

}  // namespace octavo
