#include "graph/ops/unary.h"

#include <algorithm>
#include <array>
#include <memory>

#include "graph/ops/operands.h"
#include "kernels/cpu/cast.h"
#include "kernels/cpu/strided_loop.h"
#include "kernels/parallel.h"

namespace octavo {
namespace {

bool IsUnsigned(DataType type) { return TypeName(type).starts_with('u'); }

// Converts the input to T, a chunk at a time, for `function`.
template <typename T, typename Function>
Kernel ConvertingKernel(const CompileArgs& args, Function function) {
  const DataType from = args.inputs[0].type;
  const DataType to = args.outputs[0].type;
  return InfallibleKernel([=, total = args.inputs[0].count()](const RunArgs& run) {
    ParallelFor(total, cpu::kElementsPerThread, [&](int64_t begin, int64_t end) {
      std::array<T, cpu::kWideChunk> values;
      for (; begin < end; begin += cpu::kWideChunk) {
        const int64_t count = std::min(cpu::kWideChunk, end - begin);
        cpu::Cast(from, run.input(0) + begin * ElementSize(from), TypeOf<T>(), values.data(),
                  count);
        std::transform(values.begin(), values.begin() + count, values.begin(), function);
        cpu::Cast(TypeOf<T>(), values.data(), to, run.output() + begin * ElementSize(to), count);
      }
    });
  });
}

class UnaryOp final : public Op {
 public:
  explicit UnaryOp(UnaryRule rule) : rule_(rule) {}

  std::string_view name() const override { return rule_.name; }
  OpTraits traits() const override { return {.layout = Layout::kAny, .elementwise = true}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    const DataType type = inputs[0].type;
    if (!Accepts(type)) return Invalid("does not take an input of type ", type);
    return TensorInfos{{rule_.gives_bool ? DataType::kBool : type, inputs[0].shape}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const DataType type = args.inputs[0].type;
    if (type == DataType::kFloat32 && rule_.vectorized) {
      return InfallibleKernel(
          [rule = rule_, count = args.inputs[0].count()](const RunArgs& run) {
            cpu::Activate(*rule.vectorized, rule.parameters.alpha, rule.parameters.beta,
                          run.input<float>(0), run.output<float>(), count);
          },
          "vector loop");
    }
    if (type == DataType::kFloat32 && rule_.float_loop != nullptr) {
      return InfallibleKernel(
          [loop = rule_.float_loop, count = args.inputs[0].count()](const RunArgs& run) {
            ParallelFor(count, cpu::kElementsPerThread, [&](int64_t begin, int64_t end) {
              loop(run.input<float>(0) + begin, run.output<float>() + begin, end - begin);
            });
          },
          "vector loop");
    }
    if (IsFloat(type)) {
      return ConvertingKernel<double>(
          args, [rule = rule_](double x) { return rule.real(x, rule.parameters); });
    }
    if (type == DataType::kBool) return ConvertingKernel<bool>(args, rule_.logical);
    if (IsUnsigned(type)) return ConvertingKernel<uint64_t>(args, rule_.unsigned_integer);
    return ConvertingKernel<int64_t>(args, rule_.signed_integer);
  }

 private:
  bool Accepts(DataType type) const {
    if (IsFloat(type)) return rule_.real != nullptr;
    if (type == DataType::kBool) return rule_.logical != nullptr;
    return IsUnsigned(type) ? rule_.unsigned_integer != nullptr : rule_.signed_integer != nullptr;
  }

  UnaryRule rule_;
};

}  // namespace

OpPtr MakeUnaryOp(UnaryRule rule) { return std::make_shared<UnaryOp>(rule); }

}  // namespace octavo
