// Quantizes each token, or each image, by a range of its own. No model names this operator.
#pragma once

#include <cstdint>

#include "graph/op.h"

namespace octavo {

enum class QuantizedEntry : uint8_t {
  // The elements along the last axis, for a matrix product.
  kRow,
  // Those of one index of the first axis, for a convolution.
  kImage,
};

// Takes float32, and gives uint8 with each entry's scale and zero point, which keep the rank.
OpPtr QuantizeEntries(QuantizedEntry entry);

}  // namespace octavo
