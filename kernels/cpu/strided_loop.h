// Walks a dense tensor together with up to three strided ones. Broadcasting, slicing and reducing
// are all choices of strides. Axes that every operand steps through evenly are merged, so that the
// inner loops are as long as they can be.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/shape.h"

namespace octavo::cpu {

// Below this, waking another thread costs more than a simple loop gains from it.
inline constexpr int64_t kElementsPerThread = 32768;

// The strides that read a dense tensor of `shape` as one of `broadcast_shape`.
Shape BroadcastStrides(std::span<const int64_t> shape, std::span<const int64_t> broadcast_shape);

class StridedLoop {
 public:
  // Tiling splits each axis of a tensor in two.
  static constexpr int kMaxAxes = 2 * kMaxRank;

  // One entry per strided operand, in elements.
  using Steps = std::array<int64_t, 3>;

  // Element (row, column) of a block is element `dense + row * columns + column` of the dense
  // tensor, and `offsets + row * row_strides + column * column_strides` of the others.
  struct Block {
    int64_t dense;
    int64_t rows;
    int64_t columns;
    Steps offsets;
    Steps row_strides;
    Steps column_strides;

    int64_t Offset(size_t operand, int64_t row, int64_t column = 0) const {
      return offsets[operand] + row * row_strides[operand] + column * column_strides[operand];
    }
  };
  using Body = absl::FunctionRef<void(const Block&)>;

  StridedLoop(std::span<const int64_t> shape, const std::vector<Shape>& strides);

  // The dense tensor has `shape`, and each operand is broadcast to it. Column strides are 0 or 1.
  static StridedLoop Broadcasting(std::span<const int64_t> shape, std::vector<Shape> operands);

  // In the dense tensor's order, on the calling thread.
  void ForEach(Body body) const { Walk(0, count_, body); }
  void ParallelForEach(Body body) const;

 private:
  struct Axis {
    int64_t size;
    Steps strides;
  };

  void Walk(int64_t begin, int64_t end, Body body) const;

  // Innermost first, and at least two.
  std::vector<Axis> axes_;
  int64_t count_;
};

}  // namespace octavo::cpu
