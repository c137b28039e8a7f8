// The numbers that ONNX gives its element types, in tensors and in attributes such as Cast's `to`.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/data_type.h"

namespace octavo {

// Refuses by name a type that Octavo lacks, such as int4 or complex64.
absl::StatusOr<DataType> TypeFromCode(int64_t code);

int64_t TypeCode(DataType type);

}  // namespace octavo
