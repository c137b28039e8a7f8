#include "server/operators/lower_program.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_split.h"
#include "server/operators/lower_operators.h"
#include "server/operators/operator_tensor.h"

namespace octavo {
namespace {

using enum DataType;

using google::protobuf::Message;

struct OperatorRow {
  // The field of Operation.kind.
  int number;
  std::string_view name;
  // The fields, each an Operand or a Range, that are activations in an inline call.
  std::string_view activations;
  Lowered (*lower)(OperationBuilder&, const v1::Operation&);
};

#define OCTAVO_ROW(name, field, activations, function, ...)                                       \
  {v1::Operation::k##name, #name, activations, [](OperationBuilder& b, const v1::Operation& op) { \
     return function(b, op.field() __VA_OPT__(, ) __VA_ARGS__);                                   \
   }}

constexpr bool kRelu = true;
constexpr bool kIntegerBias = true;

// clang-format off
constexpr OperatorRow kOperators[] = {
    OCTAVO_ROW(UniformQuantize, uniform_quantize, "input", LowerUniformQuantize),
    OCTAVO_ROW(UniformDequantize, uniform_dequantize, "input", LowerUniformDequantize),
    OCTAVO_ROW(UniformRequantize, uniform_requantize, "input", LowerUniformRequantize),
    OCTAVO_ROW(UniformQuantizedAdd, uniform_quantized_add, "lhs rhs", LowerUniformAdd),
    OCTAVO_ROW(UniformQuantizedClipByValue, uniform_quantized_clip_by_value, "operand",
               LowerUniformClip),
    OCTAVO_ROW(UniformQuantizedDot, uniform_quantized_dot, "lhs", LowerUniformDot, false),
    OCTAVO_ROW(UniformQuantizedDotHybrid, uniform_quantized_dot_hybrid, "lhs",
               LowerUniformDot, true),
    OCTAVO_ROW(UniformQuantizedConvolution, uniform_quantized_convolution, "lhs",
               LowerUniformConvolution, false),
    OCTAVO_ROW(UniformQuantizedConvolutionHybrid, uniform_quantized_convolution_hybrid, "lhs",
               LowerUniformConvolution, true),

    OCTAVO_ROW(QuantizeV2, quantize_v2, "input range", LowerRangeQuantize),
    OCTAVO_ROW(Dequantize, dequantize, "input range", LowerRangeDequantize),

    OCTAVO_ROW(QuantizedMatMulWithBias, quantized_mat_mul_with_bias, "a a_range",
               LowerFusedMatMul, {kInt32, !kRelu, kIntegerBias}),
    OCTAVO_ROW(QuantizedMatMulWithBiasAndRelu, quantized_mat_mul_with_bias_and_relu, "a a_range",
               LowerFusedMatMul, {kInt32, kRelu}),
    OCTAVO_ROW(QuantizedMatMulWithBiasAndRequantize,
               quantized_mat_mul_with_bias_and_requantize, "a a_range",
               LowerFusedMatMul, {kUint8, !kRelu, kIntegerBias}),
    OCTAVO_ROW(QuantizedMatMulWithBiasAndReluAndRequantize,
               quantized_mat_mul_with_bias_and_relu_and_requantize, "a a_range",
               LowerFusedMatMul, {kUint8, kRelu, kIntegerBias}),
    OCTAVO_ROW(QuantizedMatMulWithBiasAndDequantize,
               quantized_mat_mul_with_bias_and_dequantize, "a a_range",
               LowerFusedMatMul, {kFloat32, !kRelu, kIntegerBias}),

    OCTAVO_ROW(QuantizedConv2DWithBias, quantized_conv2d_with_bias, "input input_range",
               LowerFusedConv2D, {kInt32}),
    OCTAVO_ROW(QuantizedConv2DWithBiasAndRelu,
               quantized_conv2d_with_bias_and_relu, "input input_range",
               LowerFusedConv2D, {kInt32, kRelu}),
    OCTAVO_ROW(QuantizedConv2DWithBiasAndRequantize,
               quantized_conv2d_with_bias_and_requantize, "input input_range",
               LowerFusedConv2D, {kInt8, !kRelu, kIntegerBias}),
    OCTAVO_ROW(QuantizedConv2DWithBiasAndReluAndRequantize,
               quantized_conv2d_with_bias_and_relu_and_requantize, "input input_range",
               LowerFusedConv2D, {kUint8, kRelu, kIntegerBias}),
    OCTAVO_ROW(QuantizedConv2DWithBiasSumAndRelu,
               quantized_conv2d_with_bias_sum_and_relu, "input input_range summand",
               LowerFusedConv2D, {kInt32, kRelu, !kIntegerBias, kFloat32}),
    OCTAVO_ROW(QuantizedConv2DWithBiasSumAndReluAndRequantize,
               quantized_conv2d_with_bias_sum_and_relu_and_requantize, "input input_range summand",
               LowerFusedConv2D, {kUint8, kRelu, kIntegerBias, kUint8}),
    OCTAVO_ROW(QuantizedConv2DWithBiasSignedSumAndReluAndRequantize,
               quantized_conv2d_with_bias_signed_sum_and_relu_and_requantize,
               "input input_range summand",
               LowerFusedConv2D, {kUint8, kRelu, kIntegerBias, kInt8}),

    OCTAVO_ROW(ConvInteger, conv_integer, "x x_zero_point", LowerLinearConv, false),
    OCTAVO_ROW(QLinearConv, q_linear_conv, "x", LowerLinearConv, true),
    OCTAVO_ROW(MatMulInteger, mat_mul_integer, "a a_zero_point", LowerLinearMatMul, false),
    OCTAVO_ROW(QLinearMatMul, q_linear_mat_mul, "a", LowerLinearMatMul, true),
    OCTAVO_ROW(QuantizeLinear, quantize_linear, "x", LowerLinearQuantize),
    OCTAVO_ROW(DequantizeLinear, dequantize_linear, "x", LowerLinearDequantize),
    OCTAVO_ROW(DynamicQuantizeLinear, dynamic_quantize_linear, "x", LowerLinearDynamicQuantize),
};
// clang-format on
#undef OCTAVO_ROW

absl::StatusOr<const OperatorRow*> FindRow(const v1::Operation& operation) {
  const auto* row = std::ranges::find(kOperators, operation.kind_case(), &OperatorRow::number);
  if (row == std::end(kOperators)) return Invalid("kind must be an operator that this server has");
  return row;
}

absl::Status Define(ProgramScope& scope, const std::string& name, const Symbol& symbol) {
  if (!name.empty() && scope.names.emplace(name, symbol).second) return absl::OkStatus();
  return Invalid("the name '", name, "' must be new and not empty");
}

absl::Status DeclareInput(ProgramScope& scope, const v1::ProgramInput& input) {
  ABSL_ASSIGN_OR_RETURN(const DataType type, DecodeType(input.type()));
  const Shape shape(input.shape().begin(), input.shape().end());
  Shape sample = shape;
  std::ranges::replace(sample, -1, 1);
  ABSL_RETURN_IF_ERROR(CheckShape(sample));
  const ValueId id = scope.graph.AddInput(input.name(), type, shape);
  return Define(scope, input.name(), {id, type, input.shape_size()});
}

absl::Status AddStep(ProgramScope& scope, const v1::Operation& operation,
                     const std::string& source) {
  ABSL_ASSIGN_OR_RETURN(const OperatorRow* row, FindRow(operation));
  OperationBuilder builder(scope, source);
  ABSL_ASSIGN_OR_RETURN(const Symbols results, row->lower(builder, operation));
  if (std::cmp_greater(operation.outputs_size(), results.size())) {
    return Invalid("outputs has ", operation.outputs_size(), " names, but the operator gives ",
                   results.size());
  }
  for (int i = 0; i < operation.outputs_size(); ++i) {
    ABSL_RETURN_IF_ERROR(Define(scope, operation.outputs(i), results[i]));
  }
  return absl::OkStatus();
}

absl::Status CheckCount(std::string_view field, int64_t count, int64_t least, int64_t limit) {
  if (count < least) return Invalid("the program has no ", field, ", but needs at least one");
  if (count <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the program has ", count, " ", field, "; the limit is ", limit));
}

}  // namespace

std::string_view OperatorName(const v1::Operation& operation) {
  const absl::StatusOr<const OperatorRow*> row = FindRow(operation);
  return row.ok() ? (*row)->name : "";
}

absl::StatusOr<Activations> FindActivations(const v1::Operation& operation,
                                            const TensorLimits& limits) {
  ABSL_ASSIGN_OR_RETURN(const OperatorRow* row, FindRow(operation));
  const Message& call = v1::Operation::GetReflection()->GetMessage(
      operation, v1::Operation::descriptor()->FindFieldByNumber(row->number));
  Activations found;
  for (const std::string_view name : absl::StrSplit(row->activations, ' ')) {
    const Message& field =
        call.GetReflection()->GetMessage(call, call.GetDescriptor()->FindFieldByName(name));
    const auto* range = google::protobuf::DynamicCastMessage<v1::Range>(&field);
    for (const v1::Operand* operand :
         range != nullptr ? std::vector{&range->min(), &range->max()}
                          : std::vector{google::protobuf::DownCastMessage<v1::Operand>(&field)}) {
      if (!operand->has_tensor()) continue;
      absl::StatusOr<Tensor> tensor = ViewTensor(operand->tensor(), limits);
      if (!tensor.ok()) return WithContext(tensor.status(), absl::StrCat(row->name, ": ", name));
      found.messages.push_back(&operand->tensor());
      found.tensors.push_back(*std::move(tensor));
    }
  }
  return found;
}

absl::StatusOr<Graph> LowerOperation(const v1::Operation& operation,
                                     const Activations& activations) {
  ABSL_ASSIGN_OR_RETURN(const OperatorRow* row, FindRow(operation));
  if (operation.outputs_size() > 0) {
    return Invalid(row->name, ": outputs is set, but only an operation in a program takes it");
  }
  ProgramScope scope;
  for (size_t i = 0; i < activations.tensors.size(); ++i) {
    const TensorInfo& info = activations.tensors[i].info();
    const ValueId id = scope.graph.AddInput(absl::StrCat(i), info.type, Shape(info.rank(), -1));
    scope.per_call[activations.messages[i]] = {id, info.type, static_cast<int>(info.rank())};
  }
  OperationBuilder builder(scope, std::string(row->name));
  const Lowered results = row->lower(builder, operation);
  if (!results.ok()) return WithContext(results.status(), row->name);
  for (const Symbol& result : *results) {
    scope.graph.outputs.push_back(
        {absl::StrCat(row->name, ":", scope.graph.outputs.size()), result.type, {}, result.id});
  }
  return std::move(scope.graph);
}

absl::StatusOr<Graph> LowerProgram(const v1::Program& program, int max_operations) {
  const int64_t max_ports = int64_t{4} * max_operations;
  ABSL_RETURN_IF_ERROR(CheckCount("operations", program.operations_size(), 1, max_operations));
  ABSL_RETURN_IF_ERROR(CheckCount("inputs", program.inputs_size(), 0, max_ports));
  ABSL_RETURN_IF_ERROR(CheckCount("outputs", program.outputs_size(), 1, max_ports));
  ProgramScope scope;
  for (const v1::ProgramInput& input : program.inputs()) {
    ABSL_RETURN_IF_ERROR(
        WithContext(DeclareInput(scope, input), absl::StrCat("input '", input.name(), "'")));
  }
  for (int i = 0; i < program.operations_size(); ++i) {
    const std::string_view name = OperatorName(program.operations(i));
    const std::string source = absl::StrCat("operation ", i, name.empty() ? "" : ", ", name);
    ABSL_RETURN_IF_ERROR(WithContext(AddStep(scope, program.operations(i), source), source));
  }
  for (const std::string& name : program.outputs()) {
    const auto found = scope.names.find(name);
    if (found == scope.names.end()) {
      return Invalid("output '", name, "' must name an input or an operation's output");
    }
    scope.graph.outputs.push_back({name, found->second.type, {}, found->second.id});
  }
  return std::move(scope.graph);
}

}  // namespace octavo
