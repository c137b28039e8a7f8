#include "graph/ops/channel_runs.h"

#include <algorithm>
#include <vector>

namespace octavo {
namespace {

// The channels, as a tensor, and then the operands.
std::vector<Shape> ShapesOf(const CompileArgs& args, size_t operands, int axis, int64_t channels) {
  std::vector<Shape> shapes = {Shape(args.outputs[0].rank(), 1)};
  if (channels != 1) shapes[0][args.StoredAxis(axis)] = channels;
  for (size_t i = 0; i < operands; ++i) shapes.push_back(args.inputs[i].shape);
  return shapes;
}

}  // namespace

ChannelRuns::ChannelRuns(const CompileArgs& args, size_t operands, int axis, int64_t channels)
    : loop_(cpu::StridedLoop::Broadcasting(args.outputs[0].shape,
                                           ShapesOf(args, operands, axis, channels))) {}

void ChannelRuns::ForEach(absl::FunctionRef<void(const Run&)> visit) const {
  loop_.ParallelForEach([&](const cpu::StridedLoop::Block& block) {
    for (int64_t row = 0; row < block.rows; ++row) {
      for (int64_t column = 0; column < block.columns; column += kMaxLength) {
        const auto cursor = [&](size_t i) {
          return Cursor{block.Offset(i, row, column), block.column_strides[i] != 0};
        };
        visit({block.dense + row * block.columns + column,
               std::min(kMaxLength, block.columns - column),
               cursor(0),
               {cursor(1), cursor(2)}});
      }
    }
  });
}

}  // namespace octavo
