// Decides which version of the standard an operator is read by.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace octavo::onnx_import {

// The opset to lower the standard operator `type` at, in a model that imports `opset`. Outside the
// supported range, an operator is accepted if the standard defines it as at the nearest end.
absl::StatusOr<int> LoweringOpset(const std::string& type, int64_t opset);

}  // namespace octavo::onnx_import
