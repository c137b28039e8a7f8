#include "graph/ops/indices.h"

#include <algorithm>

#include "graph/ops/operands.h"

namespace octavo {
namespace {

Shape StridesBesideAxis(const Shape& shape, int axis) {
  Shape strides = Strides(shape);
  strides[axis] = 0;
  return strides;
}

absl::Status Mismatch(const Operands& inputs, std::string_view rule) {
  return Invalid("indices of shape ", FormatShape(inputs[1].shape), " do not fit data of shape ",
                 FormatShape(inputs[0].shape), ": ", rule);
}

}  // namespace

absl::Status IndexReader::Check(const RunArgs& run, std::span<const int64_t> sizes) const {
  for (int64_t position = 0; position < count_;) {
    for (const int64_t size : sizes) {
      const int64_t index = Read(run, position++);
      if (index < -size || index >= size) {
        return Invalid("index ", index, " is out of range for an axis of size ", size);
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<ElementIndexer> ElementIndexer::Create(const Operands& inputs, int64_t axis) {
  ABSL_RETURN_IF_ERROR(CheckIndexType(inputs[1], "indices"));
  ABSL_ASSIGN_OR_RETURN(const int indexed, NormalizeAxis(axis, inputs[0].rank()));
  if (inputs[1].rank() != inputs[0].rank()) return Mismatch(inputs, "the ranks must be equal");
  for (int other = 0; other < std::ssize(inputs[0].shape); ++other) {
    if (other != indexed && inputs[1].shape[other] > inputs[0].shape[other]) {
      return Mismatch(inputs, "only the indexed axis may be longer");
    }
  }
  return ElementIndexer(inputs, indexed);
}

ElementIndexer::ElementIndexer(const Operands& inputs, int axis)
    : indices_(inputs[1]),
      selected_shape_(inputs[1].shape),
      piece_bytes_(ElementBytes(inputs[0])),
      axis_size_(inputs[0].shape[axis]),
      axis_stride_(Strides(inputs[0].shape)[axis]),
      loop_(selected_shape_, {StridesBesideAxis(inputs[0].shape, axis)}) {}

absl::Status ElementIndexer::ForEach(const RunArgs& run, PieceVisitor visit) const {
  ABSL_RETURN_IF_ERROR(indices_.Check(run, {&axis_size_, 1}));
  loop_.ForEach([&](const cpu::StridedLoop::Block& block) {
    int64_t position = block.dense;
    for (int64_t row = 0; row < block.rows; ++row) {
      for (int64_t column = 0; column < block.columns; ++column, ++position) {
        const int64_t along_axis = indices_.Resolve(run, position, axis_size_) * axis_stride_;
        visit(position * piece_bytes_, (block.Offset(0, row, column) + along_axis) * piece_bytes_);
      }
    }
  });
  return absl::OkStatus();
}

absl::StatusOr<SliceIndexer> SliceIndexer::Create(const Operands& inputs, int64_t batch_axes) {
  ABSL_RETURN_IF_ERROR(CheckIndexType(inputs[1], "indices"));
  const Shape& data = inputs[0].shape;
  const Shape& indices = inputs[1].shape;
  if (batch_axes < 0 || batch_axes >= std::min(std::ssize(data), std::ssize(indices)) ||
      !std::equal(data.begin(), data.begin() + batch_axes, indices.begin())) {
    return Mismatch(inputs,
                    absl::StrCat("both need the same ", batch_axes, " batch axes, and one more"));
  }
  if (indices.back() < 1 || indices.back() > std::ssize(data) - batch_axes) {
    return Mismatch(inputs, "the last size must be a number of the data's axes");
  }
  return SliceIndexer(inputs, batch_axes);
}

SliceIndexer::SliceIndexer(const Operands& inputs, int64_t batch_axes) : indices_(inputs[1]) {
  const std::span data(inputs[0].shape);
  const std::span tuples = std::span(inputs[1].shape).first(inputs[1].rank() - 1);
  const std::span indexed = data.subspan(batch_axes, inputs[1].shape.back());
  const std::span slice = data.subspan(batch_axes + indexed.size());
  selected_shape_.assign(tuples.begin(), tuples.end());
  selected_shape_.insert(selected_shape_.end(), slice.begin(), slice.end());
  piece_bytes_ = ElementCount(slice) * ElementBytes(inputs[0]);
  sizes_.assign(indexed.begin(), indexed.end());
  batches_ = ElementCount(tuples.first(batch_axes));
  tuples_per_batch_ = ElementCount(tuples.subspan(batch_axes));
}

absl::Status SliceIndexer::ForEach(const RunArgs& run, PieceVisitor visit) const {
  ABSL_RETURN_IF_ERROR(indices_.Check(run, sizes_));
  int64_t position = 0;
  for (int64_t tuple = 0; tuple < batches_ * tuples_per_batch_; ++tuple) {
    int64_t slice = tuple / tuples_per_batch_;
    for (const int64_t size : sizes_)
      slice = slice * size + indices_.Resolve(run, position++, size);
    visit(tuple * piece_bytes_, slice * piece_bytes_);
  }
  return absl::OkStatus();
}

}  // namespace octavo
