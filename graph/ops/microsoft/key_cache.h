// The steps of GroupQueryAttention that know how full each entry's cache of keys and values is.
// Tensors of heads are [batch, head, position, feature]. Each step takes `seqlens_k` and
// `total_sequence_length` as its first two inputs, and the new queries, keys or values as its
// third.
#pragma once

#include <cstdint>

#include "graph/op.h"

namespace octavo {

// Gives each new token's position, as int64 [batch, position]. Also takes optional `position_ids`,
// of which a first prompt counts on from the first.
OpPtr MakeCachePositions();

// Also takes an optional past. Gives each entry's past, its new rows, and then zeros.
OpPtr MakeCacheAppend();

struct CacheView {
  bool causal = true;
  // How many keys a query sees, its own included. Negative for all.
  int64_t window = -1;
  // A first column stands for a key that only takes a share of the softmax.
  bool has_sink = false;
};

// Also takes an optional bias, and an optional score of the sink for each head. Gives the float
// mask of ONNX's Attention.
OpPtr MakeCacheMask(const CacheView& view);

}  // namespace octavo
