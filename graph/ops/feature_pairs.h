// The arithmetic of ONNX's and onnxruntime's rotary embeddings.
#pragma once

#include <algorithm>
#include <cstdint>

namespace octavo {

// The first 2 * `pairs` of a head's features turn, and the rest are copied.
struct FeaturePairs {
  int64_t features = 0;
  int64_t pairs = 0;
  // A feature's partner is its neighbour, and not `pairs` further on.
  bool interleaved = false;

  void Turn(const float* from, const float* cosines, const float* sines, float* to) const {
    const int64_t step = interleaved ? 2 : 1;
    const int64_t partner = interleaved ? 1 : pairs;
    for (int64_t pair = 0, i = 0; pair < pairs; ++pair, i += step) {
      to[i] = cosines[pair] * from[i] - sines[pair] * from[i + partner];
      to[i + partner] = sines[pair] * from[i] + cosines[pair] * from[i + partner];
    }
    std::copy(from + 2 * pairs, from + features, to + 2 * pairs);
  }
};

}  // namespace octavo
