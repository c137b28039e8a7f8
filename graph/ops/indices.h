// How the Gather and Scatter operators find elements. In each, input 0 is the data and input 1
// holds indices, which may count from the end.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "graph/op.h"
#include "kernels/cpu/strided_loop.h"

namespace octavo {

// Reads int32 or int64 indices.
class IndexReader {
 public:
  explicit IndexReader(const TensorInfo& indices)
      : wide_(indices.type == DataType::kInt64), count_(indices.count()) {}

  // Index i must be within sizes[i % sizes.size()].
  absl::Status Check(const RunArgs& run, std::span<const int64_t> sizes) const;

  // After Check.
  int64_t Resolve(const RunArgs& run, int64_t position, int64_t size) const {
    const int64_t index = Read(run, position);
    return index < 0 ? index + size : index;
  }

 private:
  int64_t Read(const RunArgs& run, int64_t position) const {
    return wide_ ? run.input<int64_t>(1)[position] : run.input<int32_t>(1)[position];
  }

  bool wide_;
  int64_t count_;
};

// Takes the offsets of a piece among the selected elements and in the data, in bytes.
using PieceVisitor = absl::FunctionRef<void(int64_t selected, int64_t data)>;

// For GatherElements and ScatterElements: each index picks one element along an axis.
class ElementIndexer {
 public:
  static absl::StatusOr<ElementIndexer> Create(const Operands& inputs, int64_t axis);

  const Shape& selected_shape() const { return selected_shape_; }
  int64_t piece_bytes() const { return piece_bytes_; }
  // Visits nothing if an index is out of range.
  absl::Status ForEach(const RunArgs& run, PieceVisitor visit) const;

 private:
  ElementIndexer(const Operands& inputs, int axis);

  IndexReader indices_;
  Shape selected_shape_;
  int64_t piece_bytes_;
  int64_t axis_size_;
  int64_t axis_stride_;
  cpu::StridedLoop loop_;
};

// For GatherND and ScatterND: each tuple of indices picks a slice.
class SliceIndexer {
 public:
  static absl::StatusOr<SliceIndexer> Create(const Operands& inputs, int64_t batch_axes);

  const Shape& selected_shape() const { return selected_shape_; }
  int64_t piece_bytes() const { return piece_bytes_; }
  // Visits nothing if an index is out of range.
  absl::Status ForEach(const RunArgs& run, PieceVisitor visit) const;

 private:
  SliceIndexer(const Operands& inputs, int64_t batch_axes);

  IndexReader indices_;
  Shape selected_shape_;
  int64_t piece_bytes_;
  // Of the axes that a tuple indexes.
  Shape sizes_;
  int64_t batches_;
  int64_t tuples_per_batch_;
};

}  // namespace octavo
