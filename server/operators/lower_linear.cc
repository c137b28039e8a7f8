// The ONNX-style operators, which lower exactly as they do in a model.
#include <algorithm>
#include <limits>
#include <utility>

#include "server/operators/lower_operators.h"

namespace octavo {
namespace {

using enum DataType;
using Types = OperationBuilder::Types;

constexpr Types kEightBit = {kUint8, kInt8};

// An ONNX node's inputs, read in order. The first failure is kept.
class InputList {
 public:
  explicit InputList(OperationBuilder& builder) : builder_(builder) {}

  void Append(const Symbol& symbol) { ids_.push_back(symbol.id); }
  Symbol Required(const v1::Operand& operand, std::string_view field, Types types) {
    const absl::StatusOr<Symbol> symbol = builder_.Read(operand, field, types);
    status_.Update(symbol.status());
    Append(symbol.value_or(Symbol()));
    return symbol.value_or(Symbol());
  }
  void Optional(const v1::Operand& operand, std::string_view field, Types types) {
    if (IsGiven(operand)) {
      Required(operand, field, types);
    } else {
      Append({});
    }
  }

  Lowered Emit(std::string type, AttributeMap attributes, Symbols outputs) {
    ABSL_RETURN_IF_ERROR(status_);
    ABSL_ASSIGN_OR_RETURN(
        const std::vector<ValueId> ids,
        builder_.AddStandard(std::move(type), ids_, std::move(attributes), outputs.size()));
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].id = ids[i];
    return outputs;
  }

 private:
  OperationBuilder& builder_;
  std::vector<ValueId> ids_;
  absl::Status status_;
};

// Each list is [height, width], or [width] for tensors of rank 3.
struct ConvGeometry {
  Shape x;
  Shape w;
  Shape strides;
  Shape dilations;
  Shape pads;
  int64_t groups = 1;
};

absl::StatusOr<ConvGeometry> ReadConvGeometry(const v1::ConvShape& shape, int rank) {
  constexpr int64_t kGreatest = std::numeric_limits<int32_t>::max();
  absl::Status status;
  const auto read = [&](std::string_view name, int64_t least = 1) {
    const auto* field = v1::ConvShape::descriptor()->FindFieldByName(name);
    const auto* reflection = v1::ConvShape::GetReflection();
    const bool omitted = field->has_presence() && !reflection->HasField(shape, field);
    const int64_t value = omitted ? 1 : reflection->GetInt64(shape, field);
    if (value >= least && value <= kGreatest) return value;
    status.Update(
        Invalid("shape.", name, " is ", value, ", but must be from ", least, " to ", kGreatest));
    return least;
  };
  ConvGeometry geometry{
      {read("batch", 0), read("channels"), read("height"), read("width")},
      {read("outputs"), read("channels"), read("kernel_height"), read("kernel_width")},
      {read("stride_height"), read("stride_width")},
      {read("dilation_height"), read("dilation_width")},
      {read("pad_top", 0), read("pad_left", 0), read("pad_bottom", 0), read("pad_right", 0)},
      read("groups")};
  ABSL_RETURN_IF_ERROR(status);
  if (geometry.w[0] % geometry.groups != 0 || geometry.w[1] % geometry.groups != 0) {
    return Invalid("shape.groups is ", geometry.groups, ", but must divide the ", geometry.w[1],
                   " channels and the ", geometry.w[0], " outputs");
  }
  geometry.w[1] /= geometry.groups;
  if (rank == 4) return geometry;

  if (rank != 3 || geometry.x[2] != 1 || geometry.w[2] != 1 || geometry.pads[0] != 0 ||
      geometry.pads[2] != 0) {
    return Invalid("x has rank ", rank, ", but must have rank 4 or, if the height is 1 and is not ",
                   "padded, rank 3");
  }
  geometry.x.erase(geometry.x.begin() + 2);
  geometry.w.erase(geometry.w.begin() + 2);
  geometry.strides = {geometry.strides[1]};
  geometry.dilations = {geometry.dilations[1]};
  geometry.pads = {geometry.pads[1], geometry.pads[3]};
  return geometry;
}

AttributeMap AxisOf(const v1::LinearConversion& call) {
  if (!call.has_axis()) return {};
  return {{"axis", int64_t{call.axis()}}};
}

}  // namespace

Lowered LowerLinearConv(OperationBuilder& builder, const v1::LinearConv& call, bool requantizes) {
  ABSL_ASSIGN_OR_RETURN(Symbol x, builder.Read(call.x(), "x", kEightBit));
  ABSL_ASSIGN_OR_RETURN(const Symbol w, builder.Read(call.w(), "w", kEightBit));
  ABSL_ASSIGN_OR_RETURN(const ConvGeometry geometry, ReadConvGeometry(call.shape(), x.rank));
  ABSL_RETURN_IF_ERROR(builder.Require(x, {w}, [geometry](std::span<const Shape> shapes) {
    if (shapes[0] == geometry.x && shapes[1] == geometry.w) return absl::OkStatus();
    return Invalid("x is ", FormatShape(shapes[0]), " and w is ", FormatShape(shapes[1]),
                   ", but shape says that they must be ", FormatShape(geometry.x), " and ",
                   FormatShape(geometry.w));
  }));
  AttributeMap attributes = {{"strides", geometry.strides},
                             {"dilations", geometry.dilations},
                             {"pads", geometry.pads},
                             {"group", geometry.groups}};
  InputList inputs(builder);
  inputs.Append(x);
  if (!requantizes) {
    ABSL_RETURN_IF_ERROR(
        RefuseFields(call, {"x_scale", "w_scale", "y_scale", "y_zero_point", "bias"}));
    inputs.Append(w);
    inputs.Optional(call.x_zero_point(), "x_zero_point", {x.type});
    inputs.Optional(call.w_zero_point(), "w_zero_point", {w.type});
    return inputs.Emit("ConvInteger", std::move(attributes), {{.type = kInt32, .rank = x.rank}});
  }
  inputs.Required(call.x_scale(), "x_scale", {kFloat32});
  inputs.Required(call.x_zero_point(), "x_zero_point", {x.type});
  inputs.Append(w);
  inputs.Required(call.w_scale(), "w_scale", {kFloat32});
  inputs.Required(call.w_zero_point(), "w_zero_point", {w.type});
  inputs.Required(call.y_scale(), "y_scale", {kFloat32});
  const DataType type = inputs.Required(call.y_zero_point(), "y_zero_point", kEightBit).type;
  inputs.Optional(call.bias(), "bias", {kInt32});
  return inputs.Emit("QLinearConv", std::move(attributes), {{.type = type, .rank = x.rank}});
}

Lowered LowerLinearMatMul(OperationBuilder& builder, const v1::LinearMatMul& call,
                          bool requantizes) {
  ABSL_ASSIGN_OR_RETURN(const Symbol a, builder.Read(call.a(), "a", kEightBit));
  ABSL_ASSIGN_OR_RETURN(const Symbol b, builder.Read(call.b(), "b", kEightBit));
  if (a.rank == 0 || b.rank == 0) {
    return Invalid("a has rank ", a.rank, " and b has rank ", b.rank, ", but neither may be 0");
  }
  // A vector counts as a matrix, and then loses the added axis.
  const int rank = std::max({a.rank, b.rank, 2}) - (a.rank == 1 ? 1 : 0) - (b.rank == 1 ? 1 : 0);
  InputList inputs(builder);
  inputs.Append(a);
  if (!requantizes) {
    ABSL_RETURN_IF_ERROR(RefuseFields(call, {"a_scale", "b_scale", "y_scale", "y_zero_point"}));
    inputs.Append(b);
    inputs.Optional(call.a_zero_point(), "a_zero_point", {a.type});
    inputs.Optional(call.b_zero_point(), "b_zero_point", {b.type});
    return inputs.Emit("MatMulInteger", {}, {{.type = kInt32, .rank = rank}});
  }
  inputs.Required(call.a_scale(), "a_scale", {kFloat32});
  inputs.Required(call.a_zero_point(), "a_zero_point", {a.type});
  inputs.Append(b);
  inputs.Required(call.b_scale(), "b_scale", {kFloat32});
  inputs.Required(call.b_zero_point(), "b_zero_point", {b.type});
  inputs.Required(call.y_scale(), "y_scale", {kFloat32});
  const DataType type = inputs.Required(call.y_zero_point(), "y_zero_point", kEightBit).type;
  return inputs.Emit("QLinearMatMul", {}, {{.type = type, .rank = rank}});
}

Lowered LowerLinearQuantize(OperationBuilder& builder, const v1::LinearConversion& call) {
  InputList inputs(builder);
  const Symbol x = inputs.Required(call.x(), "x", {kFloat32});
  inputs.Required(call.scale(), "scale", {kFloat32});
  const DataType type =
      IsGiven(call.zero_point())
          ? inputs.Required(call.zero_point(), "zero_point", {kUint8, kInt8, kUint16, kInt16}).type
          : kUint8;
  return inputs.Emit("QuantizeLinear", AxisOf(call), {{.type = type, .rank = x.rank}});
}

Lowered LowerLinearDequantize(OperationBuilder& builder, const v1::LinearConversion& call) {
  InputList inputs(builder);
  const Symbol x = inputs.Required(call.x(), "x", {kUint8, kInt8, kUint16, kInt16, kInt32});
  inputs.Required(call.scale(), "scale", {kFloat32});
  inputs.Optional(call.zero_point(), "zero_point", {x.type});
  return inputs.Emit("DequantizeLinear", AxisOf(call), {{.type = kFloat32, .rank = x.rank}});
}

Lowered LowerLinearDynamicQuantize(OperationBuilder& builder, const v1::LinearConversion& call) {
  ABSL_RETURN_IF_ERROR(RefuseFields(call, {"scale", "zero_point", "axis"}));
  InputList inputs(builder);
  const Symbol x = inputs.Required(call.x(), "x", {kFloat32});
  return inputs.Emit("DynamicQuantizeLinear", {},
                     {{.type = kUint8, .rank = x.rank}, {.type = kFloat32}, {.type = kUint8}});
}

}  // namespace octavo
