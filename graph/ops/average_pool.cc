#include "graph/ops/average_pool.h"

#include "graph/ops/float_checks.h"
#include "graph/ops/pool_attributes.h"
#include "graph/ops/registry.h"
#include "kernels/cpu/pool.h"

namespace octavo {
namespace {

class AveragePoolOp final : public Op {
 public:
  explicit AveragePoolOp(PoolAttributes attributes) : attributes_(std::move(attributes)) {}

  const PoolAttributes& attributes() const { return attributes_; }

  std::string_view name() const override {
    return attributes_.global() ? "GlobalAveragePool" : "AveragePool";
  }
  OpTraits traits() const override { return {.layout = Layout::kChannelsLast}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_RETURN_IF_ERROR(CheckFloat32(inputs));
    ABSL_ASSIGN_OR_RETURN(Shape shape, attributes_.OutputShape(inputs[0].shape));
    return TensorInfos{{DataType::kFloat32, std::move(shape)}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    ABSL_ASSIGN_OR_RETURN(const PoolShape shape,
                          attributes_.Resolve(Permute(args.inputs[0].shape, Inverse(args.order))));
    return Kernel{.run =
                      [shape](const RunArgs& run) {
                        cpu::AveragePool(shape, run.input<float>(0), run.output<float>(), run.stop);
                        return absl::OkStatus();
                      },
                  .implementation = "vector loop"};
  }

 private:
  PoolAttributes attributes_;
};

class QuantizedAveragePoolOp final : public Op {
 public:
  QuantizedAveragePoolOp(PoolAttributes attributes, Quantization in, Quantization out)
      : attributes_(std::move(attributes)), in_(in), out_(out) {}

  std::string_view name() const override { return "QuantizedAveragePool"; }
  OpTraits traits() const override { return {.layout = Layout::kChannelsLast}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    if (inputs[0].type != in_.type) {
      return Invalid("the input has type ", inputs[0].type, " but must be ", in_.type);
    }
    ABSL_ASSIGN_OR_RETURN(const PoolShape shape, attributes_.Resolve(inputs[0].shape));
    if (shape.window.taps() > cpu::kMaxQuantizedPoolTaps) {
      return Unsupported("a window of ", shape.window.taps(), " positions is above the limit of ",
                         cpu::kMaxQuantizedPoolTaps);
    }
    ABSL_ASSIGN_OR_RETURN(Shape output, attributes_.OutputShape(inputs[0].shape));
    return TensorInfos{{out_.type, std::move(output)}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    ABSL_ASSIGN_OR_RETURN(const PoolShape shape,
                          attributes_.Resolve(Permute(args.inputs[0].shape, Inverse(args.order))));
    return Kernel{.run =
                      [shape, in = in_, out = out_](const RunArgs& run) {
                        cpu::AveragePool(shape, in, run.input(0), out, run.output(), run.stop);
                        return absl::OkStatus();
                      },
                  .implementation = "vector loop",
                  .exactness = "int32 sums"};
  }

 private:
  PoolAttributes attributes_;
  Quantization in_;
  Quantization out_;
};

}  // namespace

OpPtr QuantizedAveragePool(const Op& pool, Quantization in, Quantization out) {
  const auto* average = dynamic_cast<const AveragePoolOp*>(&pool);
  if (average == nullptr) return nullptr;
  return std::make_shared<QuantizedAveragePoolOp>(average->attributes(), in, out);
}

absl::Status LowerAveragePool(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(PoolAttributes attributes, ReadPoolAttributes(lowering.attributes));
  attributes.counts_padding = lowering.attributes.Flag("count_include_pad");
  return lowering.Emit(std::make_shared<AveragePoolOp>(std::move(attributes)));
}

absl::Status LowerGlobalAveragePool(Lowering& lowering) {
  return lowering.Emit(std::make_shared<AveragePoolOp>(PoolAttributes()));
}

}  // namespace octavo
