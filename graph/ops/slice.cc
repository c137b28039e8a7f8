// Slice, Expand and Tile: each reads its input at fixed strides.

#include <algorithm>
#include <memory>

#include "graph/ops/operands.h"
#include "kernels/cpu/copy.h"

namespace octavo {
namespace {

// Input 0 is the data, and the others say which of it to take.
class StridedOp : public Op {
 public:
  OpTraits traits() const override {
    return {.constant_inputs = ~Inputs(0), .layout = Layout::kAny, .selects_elements = true};
  }

 protected:
  static Kernel CopyKernel(const CompileArgs& args, const Shape& shape, const Shape& strides,
                           int64_t first_element = 0) {
    return InfallibleKernel(
        [=, loop = cpu::StridedLoop(shape, {strides}),
         size = ElementBytes(args.inputs[0])](const RunArgs& run) {
          cpu::CopyStrided(loop, size, run.input(0) + first_element * size, run.output());
        },
        "copy");
  }
};

// One entry per axis of the model.
struct Ranges {
  Shape starts;
  Shape steps;
  Shape sizes;

  void Set(int axis, int64_t start, int64_t end, int64_t step) {
    const int64_t size = sizes[axis];
    if (size == 0) return;
    const auto resolve = [&](int64_t index, int64_t low, int64_t high) {
      return std::clamp(index < 0 ? index + size : index, low, high);
    };
    // A longer step takes one element just the same, and could overflow.
    steps[axis] = std::clamp(step, -size, size);
    starts[axis] = resolve(start, 0, step > 0 ? size : size - 1);
    const int64_t distance =
        step > 0 ? resolve(end, 0, size) - starts[axis] : starts[axis] - resolve(end, -1, size - 1);
    sizes[axis] = CeilDiv(std::max<int64_t>(distance, 0), std::abs(steps[axis]));
  }
};

absl::StatusOr<Ranges> ReadRanges(const Shape& shape, const Operands& inputs) {
  ABSL_ASSIGN_OR_RETURN(const Shape starts, ReadInts(inputs[1], "starts"));
  ABSL_ASSIGN_OR_RETURN(const Shape ends, ReadInts(inputs[2], "ends"));
  ABSL_ASSIGN_OR_RETURN(Shape stated_axes, ReadInts(inputs[3], "axes"));
  ABSL_ASSIGN_OR_RETURN(Shape steps, ReadInts(inputs[4], "steps"));
  if (stated_axes.empty()) stated_axes = IdentityPermutation(starts.size());
  if (steps.empty()) steps.assign(starts.size(), 1);
  if (ends.size() != starts.size() || stated_axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    return Invalid("'starts', 'ends', 'axes' and 'steps' must have the same length");
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<int> axes, NormalizeAxes(stated_axes, shape.size()));

  Ranges ranges{Shape(shape.size(), 0), Shape(shape.size(), 1), shape};
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) return Invalid("the step on axis ", axes[i], " must not be zero");
    ranges.Set(axes[i], starts[i], ends[i], steps[i]);
  }
  return ranges;
}

class SliceOp final : public StridedOp {
 public:
  std::string_view name() const override { return "Slice"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(Ranges ranges, ReadRanges(inputs[0].shape, inputs));
    return TensorInfos{{inputs[0].type, std::move(ranges.sizes)}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const Shape& stored = args.inputs[0].shape;
    ABSL_ASSIGN_OR_RETURN(const Ranges ranges, ReadRanges(ToModelOrder(args, stored), args.inputs));
    Shape strides = ToModelOrder(args, Strides(stored));
    int64_t first_element = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      first_element += ranges.starts[axis] * strides[axis];
      strides[axis] *= ranges.steps[axis];
    }
    return CopyKernel(args, args.outputs[0].shape, ToStoredOrder(args, strides), first_element);
  }
};

class ExpandOp final : public StridedOp {
 public:
  std::string_view name() const override { return "Expand"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(const Shape stated, ReadInts(inputs[1], "shape"));
    ABSL_RETURN_IF_ERROR(CheckShape(stated));
    ABSL_ASSIGN_OR_RETURN(Shape shape, Broadcast(inputs[0].shape, stated));
    return TensorInfos{{inputs[0].type, std::move(shape)}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const Shape& shape = args.outputs[0].shape;
    return CopyKernel(args, shape, cpu::BroadcastStrides(args.inputs[0].shape, shape));
  }
};

class TileOp final : public StridedOp {
 public:
  std::string_view name() const override { return "Tile"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(const Shape repeats, ReadInts(inputs[1], "repeats"));
    TensorInfo output = inputs[0];
    if (repeats.size() != output.rank()) {
      return Invalid("'repeats' has ", repeats.size(), " values but the input has rank ",
                     output.rank());
    }
    for (size_t axis = 0; axis < repeats.size(); ++axis) {
      int64_t& size = output.shape[axis];
      if (repeats[axis] < 0 || __builtin_mul_overflow(size, repeats[axis], &size)) {
        return Invalid("cannot repeat axis ", axis, " ", repeats[axis], " times");
      }
    }
    return TensorInfos{std::move(output)};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const Shape& sizes = args.inputs[0].shape;
    const Shape input_strides = Strides(sizes);
    Shape shape;
    Shape strides;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      shape.insert(shape.end(), {args.outputs[0].shape[axis] / sizes[axis], sizes[axis]});
      strides.insert(strides.end(), {0, input_strides[axis]});
    }
    return CopyKernel(args, shape, strides);
  }
};

}  // namespace

absl::Status LowerSlice(Lowering& lowering) {
  const ValueId starts = IntsInput(lowering, 1, "starts", 10);
  const ValueId ends = IntsInput(lowering, 2, "ends", 10);
  if (starts == kOmitted || ends == kOmitted) return Invalid("'starts' and 'ends' are required");
  return lowering.Emit(
      std::make_shared<SliceOp>(),
      {lowering.input(0), starts, ends, IntsInput(lowering, 3, "axes", 10), lowering.input(4)});
}

absl::Status LowerExpand(Lowering& lowering) { return lowering.Emit(std::make_shared<ExpandOp>()); }

absl::Status LowerTile(Lowering& lowering) { return lowering.Emit(std::make_shared<TileOp>()); }

}  // namespace octavo
