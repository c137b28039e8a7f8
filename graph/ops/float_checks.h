// Checks that the float operators share.
#pragma once

#include <string_view>

#include "graph/attributes.h"
#include "graph/op.h"

namespace octavo {

// Every input that is present must be float32.
absl::Status CheckFloat32(const Operands& inputs);

absl::Status CheckLeastRank(const TensorInfo& input, size_t rank);

// An operand that is present must be a vector of `size` elements.
absl::Status CheckVector(std::string_view name, const Operand& operand, int64_t size);

// An operand that is present must broadcast to `shape` without enlarging it.
absl::Status CheckBroadcastsTo(std::string_view name, const Operand& operand, const Shape& shape);

// A normalization may only ask for float32 statistics.
absl::Status CheckStashType(Attributes& attributes);

}  // namespace octavo
