// ONNX's TensorScatter, which writes new keys or values into a cache of a fixed size.

#include <algorithm>
#include <memory>
#include <string>

#include "graph/ops/operands.h"

namespace octavo {
namespace {

// The cache, the update, and optionally where each entry's update starts.
class TensorScatterOp final : public Op {
 public:
  TensorScatterOp(int64_t axis, bool wraps) : axis_(axis), wraps_(wraps) {}

  std::string_view name() const override { return "TensorScatter"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    const Operand& cache = inputs[0];
    ABSL_RETURN_IF_ERROR(CheckSameType(cache, inputs[1]));
    ABSL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(axis_, cache.rank()));
    Shape update = inputs[1].shape;
    if (update.size() == cache.rank()) update[axis] = std::max(update[axis], cache.shape[axis]);
    if (axis == 0 || update != cache.shape) {
      return Invalid("the update ", FormatShape(inputs[1].shape), " must be like the cache ",
                     FormatShape(cache.shape), " and no longer on axis ", axis,
                     ", which may not be 0");
    }
    if (inputs[2].present && TensorInfo(inputs[2]) != TensorInfo{DataType::kInt64, {update[0]}}) {
      return Invalid("'write_indices' is ", FormatInfo(inputs[2]), " but must be int64[", update[0],
                     "]");
    }
    return TensorInfos{cache};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const int axis = StoredAxisOf(args, axis_);
    const AxisSplit cache(args.inputs[0].shape, axis);
    const int64_t fresh = args.inputs[1].shape[axis];
    const int64_t entry_lines = cache.outer / args.inputs[0].shape[0];
    const int64_t bytes = cache.inner * ElementBytes(args.inputs[0]);
    const auto write = [=, wraps = wraps_](const RunArgs& run) -> absl::Status {
      std::copy_n(run.input(0), cache.outer * cache.size * bytes, run.output());
      const auto* starts = run.input<int64_t>(2);
      for (int64_t line = 0; line < cache.outer; ++line) {
        const int64_t start = starts != nullptr ? starts[line / entry_lines] : 0;
        if (start < 0 || (!wraps && start > cache.size - fresh)) {
          return Invalid("'write_indices' has ", start, ", from which ", fresh,
                         " positions do not fit a cache of ", cache.size);
        }
        for (int64_t i = 0; i < fresh; ++i) {
          const int64_t position = (start % cache.size + i) % cache.size;
          std::copy_n(run.input(1) + (line * fresh + i) * bytes, bytes,
                      run.output() + (line * cache.size + position) * bytes);
        }
      }
      return absl::OkStatus();
    };
    return Kernel{.run = write, .implementation = "copy"};
  }

 private:
  int64_t axis_;
  bool wraps_;
};

}  // namespace

absl::Status LowerTensorScatter(Lowering& lowering) {
  const std::string mode = lowering.attributes.String("mode", "linear");
  if (mode != "linear" && mode != "circular") {
    return Invalid("attribute 'mode' is '", mode, "' but must be linear or circular");
  }
  return lowering.Emit(
      std::make_shared<TensorScatterOp>(lowering.attributes.Int("axis", -2), mode == "circular"));
}

}  // namespace octavo
