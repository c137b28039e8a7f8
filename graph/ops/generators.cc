// Operators whose results come from attributes and shapes, and are usually known before a request.

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <optional>

#include "graph/ops/operands.h"
#include "kernels/cpu/cast.h"

namespace octavo {
namespace {

// Gives a tensor made from its input's shape alone.
class ShapeOp final : public Op {
 public:
  using Rule = std::function<Tensor(const Shape&)>;
  ShapeOp(std::string_view name, Rule rule) : name_(name), rule_(std::move(rule)) {}

  std::string_view name() const override { return name_; }
  OpTraits traits() const override { return {.reads_shape_only = true}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    return TensorInfos{rule_(inputs[0].shape).info()};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    return InfallibleKernel([result = rule_(args.inputs[0].shape)](const RunArgs& run) {
      std::copy_n(result.data(), result.bytes(), run.output());
    });
  }

 private:
  std::string_view name_;
  Rule rule_;
};

class ConstantOfShapeOp final : public Op {
 public:
  explicit ConstantOfShapeOp(Tensor value) : value_(std::move(value)) {}

  std::string_view name() const override { return "ConstantOfShape"; }
  OpTraits traits() const override { return {.constant_inputs = Inputs(0)}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(Shape shape, ReadInts(inputs[0], "shape"));
    return TensorInfos{{value_.type(), std::move(shape)}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    return InfallibleKernel([value = value_, count = args.outputs[0].count()](const RunArgs& run) {
      VisitType(value.type(),
                [&]<typename T>(T) { std::fill_n(run.output<T>(), count, *value.data<T>()); });
    });
  }

 private:
  Tensor value_;
};

template <typename T>
T ScalarAs(const Operand& operand) {
  T value;
  cpu::Cast(operand.type, operand.constant->data(), TypeOf<T>(), &value, 1);
  return value;
}

class RangeOp final : public Op {
 public:
  std::string_view name() const override { return "Range"; }
  OpTraits traits() const override { return {.constant_inputs = kAllInputs}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    for (const Operand& input : inputs) {
      ABSL_RETURN_IF_ERROR(CheckSameType(inputs[0], input));
      if (input.count() != 1 || input.type == DataType::kBool) {
        return Invalid("an input is ", FormatInfo(input), " but must be one number");
      }
    }
    // Holds every int64 exactly.
    const auto read = [&](size_t index) {
      return IsFloat(inputs[index].type) ? static_cast<long double>(ScalarAs<double>(inputs[index]))
                                         : ScalarAs<int64_t>(inputs[index]);
    };
    if (read(2) == 0) return Invalid("'delta' must not be zero");
    const double count = std::ceil(static_cast<double>((read(1) - read(0)) / read(2)));
    if (!(count <= kMaxElements)) {
      return Invalid("would give ", count, " elements; the limit is ", kMaxElements);
    }
    return TensorInfos{{inputs[0].type, {static_cast<int64_t>(std::max(count, 0.0))}}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    // Unsigned, because the product of an index and a delta may wrap on its way to a valid value.
    return IsFloat(args.outputs[0].type) ? MakeKernel<double>(args) : MakeKernel<uint64_t>(args);
  }

 private:
  template <typename Wide>
  static Kernel MakeKernel(const CompileArgs& args) {
    const auto start = ScalarAs<Wide>(args.inputs[0]);
    const auto delta = ScalarAs<Wide>(args.inputs[2]);
    return InfallibleKernel([=, output = args.outputs[0]](const RunArgs& run) {
      for (int64_t i = 0; i < output.shape[0]; ++i) {
        const Wide value = start + static_cast<Wide>(i) * delta;
        cpu::Cast(TypeOf<Wide>(), &value, output.type, run.output() + i * ElementSize(output.type),
                  1);
      }
    });
  }
};

std::optional<Tensor> FindConstantValue(Attributes& attributes) {
  if (auto tensor = attributes.Find<Tensor>("value")) return tensor;
  if (const auto value = attributes.Find<float>("value_float")) return Tensor::Scalar(*value);
  if (const auto value = attributes.Find<int64_t>("value_int")) return Tensor::Scalar(*value);
  if (const auto list = attributes.Find<std::vector<float>>("value_floats")) {
    return Tensor::Vector(*list);
  }
  if (const auto list = attributes.Find<Shape>("value_ints")) return Tensor::Vector(*list);
  return std::nullopt;
}

}  // namespace

absl::Status LowerConstant(Lowering& lowering) {
  std::optional<Tensor> value = FindConstantValue(lowering.attributes);
  if (!value) return Unsupported("needs a numeric attribute 'value'");
  return lowering.Return(lowering.graph.AddConstant(*std::move(value)));
}

absl::Status LowerConstantOfShape(Lowering& lowering) {
  Tensor value = lowering.attributes.Find<Tensor>("value").value_or(Tensor::Scalar(0.0f));
  if (value.count() != 1) {
    return Invalid("attribute 'value' has ", value.count(), " elements but must have one");
  }
  return lowering.Emit(std::make_shared<ConstantOfShapeOp>(std::move(value)));
}

absl::Status LowerShape(Lowering& lowering) {
  const int64_t start = lowering.attributes.Int("start", 0);
  const int64_t end = lowering.attributes.Int("end", std::numeric_limits<int64_t>::max());
  return lowering.Emit(std::make_shared<ShapeOp>("Shape", [=](const Shape& shape) {
    const auto at = [&, rank = std::ssize(shape)](int64_t axis) {
      return shape.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    return Tensor::Vector(Shape(at(start), std::max(at(start), at(end))));
  }));
}

absl::Status LowerSize(Lowering& lowering) {
  return lowering.Emit(std::make_shared<ShapeOp>(
      "Size", [](const Shape& shape) { return Tensor::Scalar(ElementCount(shape)); }));
}

absl::Status LowerRange(Lowering& lowering) { return lowering.Emit(std::make_shared<RangeOp>()); }

}  // namespace octavo
