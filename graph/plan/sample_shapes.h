// Plausible shapes for a model's inputs, before any request has shown real ones.
#pragma once

#include <algorithm>
#include <cstdint>

#include "graph/graph.h"

namespace octavo {

// The sizes that stand in for open dimensions.
struct SizeGuess {
  int64_t batch = 1;
  int64_t length = 16;
  // Of an RGB image.
  int64_t side = 224;
};

inline TensorInfo GuessInfo(const Port& port, const SizeGuess& guess = {}) {
  TensorInfo info{port.type, port.shape.value_or(Shape{1})};
  for (size_t axis = 0; axis < info.rank(); ++axis) {
    if (info.shape[axis] >= 0) continue;
    const int64_t image_size = axis == 1 ? 3 : guess.side;
    info.shape[axis] = axis == 0 ? guess.batch : info.rank() == 4 ? image_size : guess.length;
  }
  return info;
}

inline bool HasFixedShape(const Port& port) {
  return port.shape && std::ranges::none_of(*port.shape, [](int64_t size) { return size < 0; });
}

}  // namespace octavo
