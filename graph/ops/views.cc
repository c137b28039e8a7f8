#include "graph/ops/views.h"

#include <algorithm>
#include <memory>

#include "graph/ops/operands.h"

namespace octavo {
namespace {

class ViewOp final : public Op {
 public:
  ViewOp(std::string_view name, ShapeRule rule) : name_(name), rule_(std::move(rule)) {}

  std::string_view name() const override { return name_; }
  OpTraits traits() const override {
    return {.constant_inputs = Inputs(1), .selects_elements = true, .view = true};
  }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(Shape shape, rule_(inputs));
    return TensorInfos{{inputs[0].type, std::move(shape)}};
  }

 private:
  std::string_view name_;
  ShapeRule rule_;
};

absl::StatusOr<Shape> Reshaped(const Operands& inputs, bool allow_zero) {
  const Operand& data = inputs[0];
  ABSL_ASSIGN_OR_RETURN(const Shape stated, ReadInts(inputs[1], "shape"));
  Shape shape = stated;
  if (!allow_zero) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != 0) continue;
      if (axis >= data.rank())
        return Invalid("size 0 copies axis ", axis, ", which the input lacks");
      shape[axis] = data.shape[axis];
    }
  }
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  ABSL_RETURN_IF_ERROR(CheckShape(shape));
  if (open != shape.end() && ElementCount(shape) > 0) *open = data.count() / ElementCount(shape);
  if (open != shape.end() && data.count() == 0 && !allow_zero) {
    // An empty batch: the axes that are not copied still say what -1 stands for.
    Shape from = data.shape;
    Shape to = shape;
    to[open - shape.begin()] = 1;
    for (size_t axis = 0; axis < stated.size(); ++axis) {
      if (stated[axis] == 0) from[axis] = to[axis] = 1;
    }
    *open = ElementCount(from) / ElementCount(to);
    ABSL_RETURN_IF_ERROR(CheckShape(shape));
  }
  if (ElementCount(shape) != data.count()) {
    return Invalid("cannot reshape ", FormatShape(data.shape), " to ", FormatShape(stated));
  }
  return shape;
}

absl::StatusOr<Shape> Flattened(std::span<const int64_t> shape, int64_t axis) {
  if (axis != std::ssize(shape)) {
    ABSL_ASSIGN_OR_RETURN(axis, NormalizeAxis(axis, shape.size()));
  }
  return Shape{ElementCount(shape.first(axis)), ElementCount(shape.subspan(axis))};
}

absl::StatusOr<Shape> Squeezed(const Operands& inputs) {
  Shape shape = inputs[0].shape;
  ABSL_ASSIGN_OR_RETURN(const Shape stated, ReadInts(inputs[1], "axes"));
  ABSL_ASSIGN_OR_RETURN(const std::vector<int> axes, NormalizeAxes(stated, shape.size()));
  constexpr int64_t kDropped = -1;
  for (const int axis : axes) {
    if (shape[axis] != 1) {
      return Invalid("axis ", axis, " of ", FormatShape(inputs[0].shape), " does not have size 1");
    }
    shape[axis] = kDropped;
  }
  std::erase(shape, axes.empty() ? 1 : kDropped);
  return shape;
}

absl::StatusOr<Shape> Unsqueezed(const Operands& inputs) {
  Shape shape = inputs[0].shape;
  ABSL_ASSIGN_OR_RETURN(const Shape stated, ReadInts(inputs[1], "axes"));
  const size_t rank = shape.size() + stated.size();
  ABSL_RETURN_IF_ERROR(CheckShape(Shape(rank, 1)));
  ABSL_ASSIGN_OR_RETURN(std::vector<int> axes, NormalizeAxes(stated, rank));
  std::ranges::sort(axes);
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return shape;
}

// Input 1 is Dropout's training_mode.
absl::StatusOr<Shape> UnlessTraining(const Operands& inputs) {
  if (inputs[1].constant->ToFloats() == std::vector<float>{0}) return inputs[0].shape;
  return Unsupported("a 'training_mode' other than false is not supported");
}

}  // namespace

OpPtr MakeViewOp(std::string_view name, ShapeRule rule) {
  return std::make_shared<ViewOp>(name, std::move(rule));
}

absl::Status LowerIdentity(Lowering& lowering) { return lowering.Return(lowering.input(0)); }

absl::Status LowerReshape(Lowering& lowering) {
  const bool allow_zero = lowering.attributes.Flag("allowzero");
  return lowering.Emit(
      MakeViewOp("Reshape", [=](const Operands& inputs) { return Reshaped(inputs, allow_zero); }));
}

absl::Status LowerFlatten(Lowering& lowering) {
  const int64_t axis = lowering.attributes.Int("axis", 1);
  return lowering.Emit(MakeViewOp(
      "Flatten", [=](const Operands& inputs) { return Flattened(inputs[0].shape, axis); }));
}

absl::Status LowerSqueeze(Lowering& lowering) {
  return lowering.Emit(MakeViewOp("Squeeze", Squeezed),
                       {lowering.input(0), IntsInput(lowering, 1, "axes", 13)});
}

absl::Status LowerUnsqueeze(Lowering& lowering) {
  const ValueId axes = IntsInput(lowering, 1, "axes", 13);
  if (axes == kOmitted) return Invalid("'axes' is required");
  return lowering.Emit(MakeViewOp("Unsqueeze", Unsqueezed), {lowering.input(0), axes});
}

absl::Status LowerDropout(Lowering& lowering) {
  lowering.attributes.Ignore("ratio");
  lowering.attributes.Ignore("seed");
  ValueId data = lowering.input(0);
  if (lowering.input(2) != kOmitted) {
    data = lowering.Add(MakeViewOp("Dropout", UnlessTraining), {data, lowering.input(2)});
  }
  lowering.results = {data};
  if (lowering.call.outputs > 1) {
    ABSL_ASSIGN_OR_RETURN(const ValueId shape, lowering.Add("Shape", {data}));
    ABSL_ASSIGN_OR_RETURN(const ValueId mask, lowering.Add("ConstantOfShape", {shape},
                                                           {{"value", Tensor::Scalar(true)}}));
    lowering.results.push_back(mask);
  }
  return absl::OkStatus();
}

}  // namespace octavo
