#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/shape.h"

namespace octavo {

// The elements of one float tensor in a .safetensors file, which must have this shape.
absl::StatusOr<std::vector<float>> ReadSafetensor(std::string_view file, const std::string& name,
                                                  const Shape& shape);

}  // namespace octavo
