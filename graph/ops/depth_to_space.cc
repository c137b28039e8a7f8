// DepthToSpace and SpaceToDepth. Each is a transpose between two views, which the layout pass can
// merge with its neighbours.

#include <memory>
#include <string>

#include "graph/ops/registry.h"
#include "graph/ops/transpose.h"
#include "graph/ops/views.h"

namespace octavo {
namespace {

// Its square cannot overflow.
constexpr int64_t kMaxBlockSize = 1 << 20;

absl::StatusOr<int64_t> ReadBlockSize(Attributes& attributes) {
  const int64_t block = attributes.Int("blocksize", 0);
  if (block >= 1 && block <= kMaxBlockSize) return block;
  return Invalid("attribute 'blocksize' is ", block, " but must be from 1 to ", kMaxBlockSize);
}

absl::Status EmitShuffle(Lowering& lowering, ShapeRule split, Permutation permutation,
                         ShapeRule merge) {
  const ValueId blocks =
      lowering.Add(MakeViewOp("SplitAxes", std::move(split)), {lowering.input(0)});
  const ValueId moved =
      lowering.Add(std::make_shared<TransposeOp>(std::move(permutation)), {blocks});
  return lowering.Emit(MakeViewOp("MergeAxes", std::move(merge)), {moved});
}

absl::Status NotInBlocks(const Shape& shape, int64_t block) {
  return Invalid("shape ", FormatShape(shape), " must have rank 4 and divide into blocks of ",
                 block, " by ", block);
}

}  // namespace

absl::Status LowerDepthToSpace(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(const int64_t block, ReadBlockSize(lowering.attributes));
  const std::string mode = lowering.attributes.String("mode", "DCR");
  if (mode != "DCR" && mode != "CRD") {
    return Invalid("attribute 'mode' is '", mode, "' but must be 'DCR' or 'CRD'");
  }
  const bool channels_first = mode == "CRD";
  const auto split = [=](const Operands& inputs) -> absl::StatusOr<Shape> {
    const Shape& x = inputs[0].shape;
    if (x.size() != 4 || x[1] % (block * block) != 0) return NotInBlocks(x, block);
    const int64_t channels = x[1] / (block * block);
    return channels_first ? Shape{x[0], channels, block, block, x[2], x[3]}
                          : Shape{x[0], block, block, channels, x[2], x[3]};
  };
  const auto merge = [](const Operands& inputs) {
    const Shape& x = inputs[0].shape;
    return Shape{x[0], x[1], x[2] * x[3], x[4] * x[5]};
  };
  return EmitShuffle(lowering, split,
                     channels_first ? Permutation{0, 1, 4, 2, 5, 3} : Permutation{0, 3, 4, 1, 5, 2},
                     merge);
}

absl::Status LowerSpaceToDepth(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(const int64_t block, ReadBlockSize(lowering.attributes));
  const auto split = [=](const Operands& inputs) -> absl::StatusOr<Shape> {
    const Shape& x = inputs[0].shape;
    if (x.size() != 4 || x[2] % block != 0 || x[3] % block != 0) return NotInBlocks(x, block);
    return Shape{x[0], x[1], x[2] / block, block, x[3] / block, block};
  };
  const auto merge = [](const Operands& inputs) {
    const Shape& x = inputs[0].shape;
    return Shape{x[0], x[1] * x[2] * x[3], x[4], x[5]};
  };
  return EmitShuffle(lowering, split, {0, 3, 5, 1, 2, 4}, merge);
}

}  // namespace octavo
