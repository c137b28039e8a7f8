// ArgMax, ArgMin and TopK. As in NumPy and PyTorch, ArgMax and ArgMin both pick a NaN, and TopK
// ranks it above every number.

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <utility>

#include "graph/ops/operands.h"
#include "graph/ops/sorting.h"
#include "kernels/cpu/copy.h"

namespace octavo {
namespace {

class ArgExtremeOp final : public Op {
 public:
  struct Rule {
    bool largest;
    bool last_of_ties;
  };

  ArgExtremeOp(int64_t axis, Rule rule) : axis_(axis), rule_(rule) {}

  std::string_view name() const override { return rule_.largest ? "ArgMax" : "ArgMin"; }
  OpTraits traits() const override { return {.layout = Layout::kAny}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(axis_, inputs[0].rank()));
    Shape shape = inputs[0].shape;
    if (std::exchange(shape[axis], 1) == 0) return Invalid("axis ", axis, " has no elements");
    return TensorInfos{{DataType::kInt64, std::move(shape)}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const AxisSplit split(args.inputs[0].shape, StoredAxisOf(args, axis_));
    return InfallibleKernel([split, rule = rule_, type = args.inputs[0].type](const RunArgs& run) {
      VisitType(type, [&]<typename T>(T) {
        for (int64_t outer = 0; outer < split.outer; ++outer) {
          for (int64_t inner = 0; inner < split.inner; ++inner) {
            run.output<int64_t>()[outer * split.inner + inner] =
                Find(run.input<T>(0) + outer * split.size * split.inner + inner, split, rule);
          }
        }
      });
    });
  }

 private:
  template <typename T>
  static int64_t Find(const T* values, const AxisSplit& split, Rule rule) {
    // The first of equals wins, so the last is found by searching backwards.
    const int64_t step = rule.last_of_ties ? -1 : 1;
    int64_t best_index = rule.last_of_ties ? split.size - 1 : 0;
    T best = values[best_index * split.inner];
    for (int64_t i = best_index; i >= 0 && i < split.size; i += step) {
      const T value = values[i * split.inner];
      if (rule.largest ? value <= best : value >= best) continue;
      if (std::isnan(static_cast<float>(value))) return i;
      best = value;
      best_index = i;
    }
    return best_index;
  }

  int64_t axis_;
  Rule rule_;
};

class TopKOp final : public Op {
 public:
  TopKOp(int64_t axis, bool largest) : axis_(axis), largest_(largest) {}

  std::string_view name() const override { return "TopK"; }
  OpTraits traits() const override {
    return {.constant_inputs = Inputs(1), .layout = Layout::kAny};
  }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(axis_, inputs[0].rank()));
    ABSL_ASSIGN_OR_RETURN(const int64_t k, ReadInt(inputs[1], "K"));
    Shape shape = inputs[0].shape;
    if (k < 0 || k > shape[axis])
      return Invalid("'K' is ", k, " but must be from 0 to ", shape[axis]);
    shape[axis] = k;
    return TensorInfos{{inputs[0].type, shape}, {DataType::kInt64, shape}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const int axis = StoredAxisOf(args, axis_);
    const Selector selector{AxisSplit(args.inputs[0].shape, axis), args.inputs[0].type,
                            args.outputs[0].shape[axis], largest_};
    Kernel kernel = InfallibleKernel([selector](const RunArgs& run) {
      StopPacer pacer(run.stop);
      for (int64_t outer = 0; outer < selector.split.outer; ++outer) {
        for (int64_t inner = 0; inner < selector.split.inner; ++inner) {
          if (!selector.Run(run, outer, inner, pacer)) return;
        }
      }
    });
    kernel.scratch_bytes = selector.split.size * sizeof(Candidate);
    return kernel;
  }

 private:
  // A sort key and an index, so that the first of equals comes first.
  using Candidate = std::pair<uint64_t, int64_t>;

  struct Selector {
    AxisSplit split;
    DataType type;
    int64_t k;
    bool largest;

    bool Run(const RunArgs& run, int64_t outer, int64_t inner, StopPacer& pacer) const {
      auto* candidates = static_cast<Candidate*>(run.scratch);
      const auto at = [&](int64_t index, int64_t size) {
        return (outer * size + index) * split.inner + inner;
      };
      VisitType(type, [&]<typename T>(T) {
        for (int64_t i = 0; i < split.size; ++i) {
          const uint64_t key = SortKey(run.input<T>(0)[at(i, split.size)]);
          candidates[i] = {largest ? ~key : key, i};
        }
      });
      if (!SortFirst(std::span(candidates, split.size), k, std::less(), 1, pacer)) return false;
      const auto bytes = static_cast<int64_t>(ElementSize(type));
      for (int64_t i = 0; i < k; ++i) {
        const int64_t index = candidates[i].second;
        cpu::CopyBytes(run.input(0) + at(index, split.size) * bytes,
                       run.output(0) + at(i, k) * bytes, bytes);
        run.output<int64_t>(1)[at(i, k)] = index;
      }
      return true;
    }
  };

  int64_t axis_;
  bool largest_;
};

absl::Status EmitArgExtreme(Lowering& lowering, bool largest) {
  const int64_t axis = lowering.attributes.Int("axis", 0);
  const auto op = std::make_shared<ArgExtremeOp>(
      axis, ArgExtremeOp::Rule{largest, lowering.attributes.Flag("select_last_index")});
  if (lowering.attributes.Flag("keepdims", true)) return lowering.Emit(op);
  const ValueId axes = lowering.graph.AddConstant(Tensor::Scalar(axis));
  ABSL_ASSIGN_OR_RETURN(const ValueId result,
                        lowering.Add("Squeeze", {lowering.Add(op, {lowering.input(0)}), axes}));
  return lowering.Return(result);
}

}  // namespace

absl::Status LowerArgMax(Lowering& lowering) { return EmitArgExtreme(lowering, /*largest=*/true); }
absl::Status LowerArgMin(Lowering& lowering) { return EmitArgExtreme(lowering, /*largest=*/false); }

absl::Status LowerTopK(Lowering& lowering) {
  // Sorted is one of the orders that sorted=0 allows.
  lowering.attributes.Ignore("sorted");
  ValueId k = lowering.input(1);
  if (lowering.opset() < 10) {
    k = lowering.graph.AddConstant(Tensor::Scalar(lowering.attributes.Int("k", -1)));
  }
  if (k == kOmitted) return Invalid("'K' is required");
  return lowering.Emit(std::make_shared<TopKOp>(lowering.attributes.Int("axis", -1),
                                                lowering.attributes.Flag("largest", true)),
                       {lowering.input(0), k});
}

}  // namespace octavo
