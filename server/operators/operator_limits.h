#pragma once

#include <cstddef>

#include "server/transport/tensor_limits.h"

namespace octavo {

struct OperatorLimits {
  // Of each input. Constants are bounded by the size of their message.
  TensorLimits tensor;
  int max_program_operations = 256;
  // For prepared programs. Single operations get a quarter as much again.
  size_t program_cache_bytes = size_t{1} << 30;
};

}  // namespace octavo
