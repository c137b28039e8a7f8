// onnxruntime's RotaryEmbedding, which looks its angles up by position.
#pragma once

#include <cstdint>

#include "graph/op.h"

namespace octavo {

// Takes [batch, head, position, feature] or [batch, position, head * feature]; int64 positions as
// [batch, position], or only the first; and the cosines and sines as [position, pair]. With no
// count of `heads`, all of a head's features turn.
OpPtr MakeRotation(int64_t heads, bool interleaved);

}  // namespace octavo
