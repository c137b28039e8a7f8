// Attention and RotaryEmbedding take [batch, head, position, feature], or the same packed as
// [batch, position, head * feature]. Ranks are unknown while lowering, so these steps serve both.
#pragma once

#include <cstdint>

#include "graph/ops/registry.h"

namespace octavo {

// `heads` is what the model states, or zero. Only the packed form needs it.
ValueId UnpackHeads(Lowering& lowering, ValueId value, int64_t heads);

// Returns an unpacked `value` to the form that `original` has.
absl::StatusOr<ValueId> PackHeadsLike(Lowering& lowering, ValueId value, ValueId original);

}  // namespace octavo
