// ONNX's Concat and Split, which are each other's inverse.

#include <algorithm>
#include <memory>

#include "graph/ops/operands.h"
#include "kernels/cpu/copy.h"
#include "kernels/parallel.h"

namespace octavo {
namespace {

// The whole tensor as rows, each of which is one row of every part, end to end.
class Parts {
 public:
  Parts(const TensorInfo& whole, const TensorInfos& parts, int axis)
      : rows_(AxisSplit(whole.shape, axis).outer),
        whole_row_bytes_(static_cast<int64_t>(whole.bytes()) / rows_) {
    for (const TensorInfo& part : parts)
      row_bytes_.push_back(static_cast<int64_t>(part.bytes()) / rows_);
  }

  void Join(const RunArgs& run) const {
    ForEach([&](size_t part, int64_t in_part, int64_t in_whole, int64_t rows) {
      cpu::CopyRows(run.input(part) + in_part, row_bytes_[part], run.output() + in_whole,
                    whole_row_bytes_, rows, row_bytes_[part]);
    });
  }

  void Separate(const RunArgs& run) const {
    ForEach([&](size_t part, int64_t in_part, int64_t in_whole, int64_t rows) {
      cpu::CopyRows(run.input(0) + in_whole, whole_row_bytes_, run.output(part) + in_part,
                    row_bytes_[part], rows, row_bytes_[part]);
    });
  }

 private:
  // Takes few enough rows at once that they stay in the cache from one part to the next.
  void ForEach(absl::FunctionRef<void(size_t, int64_t, int64_t, int64_t)> copy) const {
    const int64_t band = CeilDiv(cpu::kElementsPerThread, whole_row_bytes_);
    ParallelFor(rows_, 4 * band, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; row += band) {
        int64_t offset = row * whole_row_bytes_;
        for (size_t part = 0; part < row_bytes_.size(); offset += row_bytes_[part++]) {
          copy(part, row * row_bytes_[part], offset, std::min(band, end - row));
        }
      }
    });
  }

  int64_t rows_;
  int64_t whole_row_bytes_;
  std::vector<int64_t> row_bytes_;
};

class ConcatOp final : public Op {
 public:
  explicit ConcatOp(int64_t axis) : axis_(axis) {}

  std::string_view name() const override { return "Concat"; }
  OpTraits traits() const override {
    return {.data_inputs = kAllInputs, .layout = Layout::kAny, .selects_elements = true};
  }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    TensorInfo output = inputs[0];
    ABSL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(axis_, output.rank()));
    output.shape[axis] = 0;
    for (const Operand& input : inputs) {
      ABSL_RETURN_IF_ERROR(CheckSameType(output, input));
      Shape others = input.shape;
      if (input.rank() == output.rank()) others[axis] = output.shape[axis];
      if (others != output.shape) {
        return Invalid("shapes ", FormatShape(inputs[0].shape), " and ", FormatShape(input.shape),
                       " may differ on axis ", axis, " only");
      }
      output.shape[axis] += input.shape[axis];
      ABSL_RETURN_IF_ERROR(CheckShape(output.shape));
    }
    return TensorInfos{std::move(output)};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const Parts parts(args.outputs[0], TensorInfos(args.inputs.begin(), args.inputs.end()),
                      StoredAxisOf(args, axis_));
    return InfallibleKernel([parts](const RunArgs& run) { parts.Join(run); }, "copy");
  }

 private:
  int64_t axis_;
};

class SplitOp final : public Op {
 public:
  // Without input 1 the parts are equal, but for a smaller last one if `allow_uneven`.
  SplitOp(int64_t axis, int64_t parts, bool allow_uneven)
      : axis_(axis), parts_(parts), allow_uneven_(allow_uneven) {}

  std::string_view name() const override { return "Split"; }
  OpTraits traits() const override {
    return {.constant_inputs = Inputs(1), .layout = Layout::kAny, .selects_elements = true};
  }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(axis_, inputs[0].rank()));
    const int64_t total = inputs[0].shape[axis];
    ABSL_ASSIGN_OR_RETURN(Shape sizes, ReadInts(inputs[1], "split"));
    if (sizes.empty()) {
      sizes.assign(parts_, CeilDiv(total, parts_));
      if (allow_uneven_) sizes.back() = total - (parts_ - 1) * sizes.front();
    }
    TensorInfos outputs;
    int64_t left = total;
    for (const int64_t size : sizes) {
      if (size < 0 || size > left) break;
      left -= size;
      outputs.emplace_back(inputs[0]).shape[axis] = size;
    }
    if (left != 0 || outputs.size() != sizes.size() || std::ssize(sizes) != parts_) {
      return Invalid("cannot split an axis of size ", total, " into ", parts_, " parts of sizes ",
                     FormatShape(sizes));
    }
    return outputs;
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const Parts parts(args.inputs[0], args.outputs, StoredAxisOf(args, axis_));
    return InfallibleKernel([parts](const RunArgs& run) { parts.Separate(run); }, "copy");
  }

 private:
  int64_t axis_;
  int64_t parts_;
  bool allow_uneven_;
};

}  // namespace

absl::Status LowerConcat(Lowering& lowering) {
  const auto axis = lowering.attributes.Find<int64_t>("axis");
  if (!axis) return Invalid("attribute 'axis' is required");
  if (std::ranges::count(lowering.call.inputs, kOmitted) > 0)
    return Invalid("every input is required");
  return lowering.Emit(std::make_shared<ConcatOp>(*axis));
}

absl::Status LowerSplit(Lowering& lowering) {
  const auto parts = static_cast<int64_t>(lowering.call.outputs);
  const auto stated = lowering.attributes.Find<int64_t>("num_outputs");
  if (parts == 0 || stated.value_or(parts) != parts) {
    return Invalid("attribute 'num_outputs' must be the number of outputs, which is ", parts);
  }
  return lowering.Emit(
      std::make_shared<SplitOp>(lowering.attributes.Int("axis", 0), parts, stated.has_value()),
      {lowering.input(0), IntsInput(lowering, 1, "split", 13)});
}

}  // namespace octavo
