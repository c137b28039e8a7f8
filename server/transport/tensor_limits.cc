#include "server/transport/tensor_limits.h"

#include "kernels/errors.h"

namespace octavo {

absl::Status TensorLimits::Check(std::span<const int64_t> shape) const {
  if (shape.size() > max_rank) {
    return Invalid("rank ", shape.size(), " is above the limit of ", max_rank);
  }
  ABSL_RETURN_IF_ERROR(CheckShape(shape));
  if (const int64_t count = ElementCount(shape); count > max_elements) {
    return Invalid("shape ", FormatShape(shape), " has ", count, " elements, above the limit of ",
                   max_elements);
  }
  return absl::OkStatus();
}

}  // namespace octavo
