// ONNX's Cast and CastLike.

#include "kernels/cpu/cast.h"

#include <memory>
#include <optional>

#include "graph/ops/operands.h"
#include "graph/type_code.h"
#include "kernels/cpu/strided_loop.h"
#include "kernels/parallel.h"

namespace octavo {
namespace {

class CastOp final : public Op {
 public:
  // With no type, it takes that of input 1.
  explicit CastOp(std::optional<DataType> to) : to_(to) {}

  std::string_view name() const override { return "Cast"; }
  OpTraits traits() const override { return {.layout = Layout::kAny, .elementwise = true}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    return TensorInfos{{to_.value_or(inputs[1].type), inputs[0].shape}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const DataType from = args.inputs[0].type;
    const DataType to = args.outputs[0].type;
    return InfallibleKernel([=, count = args.inputs[0].count()](const RunArgs& run) {
      ParallelFor(count, cpu::kElementsPerThread, [&](int64_t begin, int64_t end) {
        cpu::Cast(from, run.input(0) + begin * ElementSize(from), to,
                  run.output() + begin * ElementSize(to), end - begin);
      });
    });
  }

 private:
  std::optional<DataType> to_;
};

// An empty constant of its input's type, so that CastLike of a constant folds.
class TypeOfOp final : public Op {
 public:
  std::string_view name() const override { return "TypeOf"; }
  OpTraits traits() const override { return {.reads_shape_only = true}; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    return TensorInfos{{inputs[0].type, {0}}};
  }
};

void IgnoreFloat8Attributes(Attributes& attributes) {
  attributes.Ignore("saturate");
  attributes.Ignore("round_mode");
}

}  // namespace

absl::Status LowerCast(Lowering& lowering) {
  IgnoreFloat8Attributes(lowering.attributes);
  const absl::StatusOr<DataType> to = TypeFromCode(lowering.attributes.Int("to", 0));
  if (!to.ok()) return WithContext(to.status(), "attribute 'to'");
  return lowering.Emit(std::make_shared<CastOp>(*to));
}

absl::Status LowerCastLike(Lowering& lowering) {
  IgnoreFloat8Attributes(lowering.attributes);
  const ValueId type = lowering.Add(std::make_shared<TypeOfOp>(), {lowering.input(1)});
  return lowering.Emit(std::make_shared<CastOp>(std::nullopt), {lowering.input(0), type});
}

}  // namespace octavo
