// Turns the mask and the attention bias of onnxruntime's operators into one float mask for ONNX's.
#pragma once

#include <cstdint>

#include "graph/op.h"

namespace octavo {

// Takes the queries, the keys and the past keys, for their shapes, then the mask and the bias. The
// last three are optional. A key that the mask hides has `masked` added to its score. A mask is:
//
//   [batch]                where each entry's keys end
//   [2 * batch]            the same, and then where they start
//   [3 * batch + 2]        the ends, and then offsets that only a GPU needs
//   [batch, key]           positive for a key that is seen
//   [batch, query, key]    the same for each query
//   [batch or 1, 1]        a placeholder, which hides nothing
OpPtr MakeScoreOffsets(int64_t heads, float masked);

}  // namespace octavo
