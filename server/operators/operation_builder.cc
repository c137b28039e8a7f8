#include "server/operators/operation_builder.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_join.h"
#include "graph/ops/registry.h"
#include "graph/ops/tensorflow/shape_check.h"
#include "graph/ops/transpose.h"
#include "graph/passes/evaluate.h"
#include "server/operators/operator_tensor.h"

namespace octavo {
namespace {

// Larger results are left to the passes, which keep to a budget.
constexpr size_t kMaxFoldedBytes = 64 << 10;

absl::Status CheckType(std::string_view what, DataType type, OperationBuilder::Types choices) {
  if (std::ranges::find(choices, type) != choices.end()) return absl::OkStatus();
  return Invalid(what, " is ", type, ", but must be ", absl::StrJoin(choices, " or "));
}

}  // namespace

absl::StatusOr<Symbol> OperationBuilder::Resolve(const v1::Operand& operand) {
  if (operand.has_name()) {
    const auto found = scope_.names.find(operand.name());
    if (found != scope_.names.end()) return found->second;
    return Invalid("'", operand.name(), "' must name an input or an earlier operation's output");
  }
  const auto found = scope_.per_call.find(&operand.tensor());
  if (found != scope_.per_call.end()) return found->second;
  ABSL_ASSIGN_OR_RETURN(const Tensor view, ViewTensor(operand.tensor()));
  return Constant(Tensor::Copy(view.info(), view.data()));
}

absl::StatusOr<Symbol> OperationBuilder::Read(const v1::Operand& operand, std::string_view field,
                                              Types types, int rank) {
  if (!IsGiven(operand)) return Invalid(field, " is required");
  absl::StatusOr<Symbol> symbol = Resolve(operand);
  ABSL_RETURN_IF_ERROR(WithContext(symbol.status(), field));
  ABSL_RETURN_IF_ERROR(CheckType(field, symbol->type, types));
  if (rank != kAnyRank && symbol->rank != rank) {
    return Invalid(field, " has rank ", symbol->rank, ", but must have rank ", rank);
  }
  return symbol;
}

absl::StatusOr<RangeSymbols> OperationBuilder::ReadRange(const v1::Range& range,
                                                         std::string_view field, int max_rank) {
  RangeSymbols ends;
  ABSL_ASSIGN_OR_RETURN(ends.min,
                        Read(range.min(), absl::StrCat(field, ".min"), {DataType::kFloat32}));
  ABSL_ASSIGN_OR_RETURN(ends.max,
                        Read(range.max(), absl::StrCat(field, ".max"), {DataType::kFloat32}));
  if (ends.min.rank > max_rank) {
    return Invalid(field, " has rank ", ends.min.rank, ", but must be a scalar",
                   max_rank > 0 ? " or a vector" : "");
  }
  ABSL_RETURN_IF_ERROR(
      Require(ends.min, {ends.max}, [field = std::string(field)](std::span<const Shape> shapes) {
        if (shapes[0] == shapes[1]) return absl::OkStatus();
        return Invalid(field, " has min ", FormatShape(shapes[0]), " and max ",
                       FormatShape(shapes[1]), ", but they must have one shape");
      }));
  return ends;
}

absl::Status OperationBuilder::Require(Symbol& anchor, const Symbols& others, ShapeRule rule) {
  // Constants stay out of the node, which would otherwise keep them alive beside their folded
  // forms.
  std::vector<ValueId> inputs = {anchor.id};
  std::vector<Shape> shapes = {scope_.graph.info(anchor.id).shape};
  std::vector<size_t> places = {0};
  for (const Symbol& other : others) {
    if (constant(other) == nullptr) {
      inputs.push_back(other.id);
      places.push_back(shapes.size());
    }
    shapes.push_back(scope_.graph.info(other.id).shape);
  }
  if (constant(anchor) != nullptr && inputs.size() == 1) return rule(shapes);

  const auto check = [shapes, places, rule = std::move(rule)](const Operands& operands) {
    std::vector<Shape> known = shapes;
    for (size_t i = 0; i < places.size(); ++i) known[places[i]] = operands[i].shape;
    return rule(known);
  };
  anchor.id = Add(std::make_shared<ShapeCheckOp>(check), std::move(inputs));
  return absl::OkStatus();
}

Symbol OperationBuilder::Constant(Tensor tensor) {
  const DataType type = tensor.type();
  const auto rank = static_cast<int>(tensor.shape().size());
  return {scope_.graph.AddConstant(std::move(tensor)), type, rank};
}

ValueId OperationBuilder::Add(OpPtr op, std::vector<ValueId> inputs) {
  return scope_.graph.AddNode(std::move(op), std::move(inputs), source_).front();
}

absl::StatusOr<std::vector<ValueId>> OperationBuilder::AddOrFold(OpPtr op,
                                                                 std::vector<ValueId> inputs,
                                                                 size_t outputs) {
  Graph& graph = scope_.graph;
  const Operands operands = graph.OperandsOf({.inputs = inputs});
  const auto is_known = [](const Operand& input) {
    return !input.present || input.constant != nullptr;
  };
  if (std::ranges::all_of(operands, is_known)) {
    ABSL_ASSIGN_OR_RETURN(const TensorInfos infos, op->Infer(operands));
    if (TotalBytes(infos) <= kMaxFoldedBytes) {
      ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> results, Evaluate(*op, operands, infos));
      std::vector<ValueId> ids;
      for (Tensor& result : results) ids.push_back(graph.AddConstant(std::move(result)));
      return ids;
    }
  }
  return graph.AddNode(std::move(op), std::move(inputs), source_, outputs);
}

absl::StatusOr<std::vector<ValueId>> OperationBuilder::AddStandard(std::string type,
                                                                   std::vector<ValueId> inputs,
                                                                   AttributeMap attributes,
                                                                   size_t outputs) {
  return AddOperator(scope_.graph, {.type = std::move(type),
                                    .inputs = std::move(inputs),
                                    .attributes = std::move(attributes),
                                    .outputs = outputs,
                                    .source = source_});
}

ValueId OperationBuilder::Transpose(ValueId input, const Permutation& permutation) {
  if (std::ranges::is_sorted(permutation)) return input;
  return Add(std::make_shared<TransposeOp>(permutation), {input});
}

absl::StatusOr<DataType> ReadOutputType(v1::DataType type, OperationBuilder::Types choices) {
  if (type == v1::DATA_TYPE_UNSPECIFIED && choices.size() == 1) return *choices.begin();
  const absl::StatusOr<DataType> decoded = DecodeType(type);
  if (!decoded.ok()) {
    return Invalid("output_type is ", EnumText(type), ", but must be ",
                   absl::StrJoin(choices, " or "));
  }
  ABSL_RETURN_IF_ERROR(CheckType("output_type", *decoded, choices));
  return *decoded;
}

absl::StatusOr<Shape> ReadList(const google::protobuf::RepeatedField<int64_t>& list,
                               std::string_view field, size_t length, int64_t least,
                               bool may_be_empty) {
  constexpr int64_t kGreatest = std::numeric_limits<int32_t>::max();
  if (std::cmp_not_equal(list.size(), length) && !(may_be_empty && list.empty())) {
    return Invalid(field, " has ", list.size(), " entries, but must have ", length);
  }
  Shape values(list.begin(), list.end());
  if (std::ranges::any_of(values, [&](int64_t v) { return v < least || v > kGreatest; })) {
    return Invalid(field, " is ", FormatShape(values), ", but each entry must be from ", least,
                   " to ", kGreatest);
  }
  return values;
}

absl::Status RefuseFields(const google::protobuf::Message& message,
                          std::initializer_list<std::string_view> fields) {
  for (const std::string_view name : fields) {
    if (message.GetReflection()->HasField(message,
                                          message.GetDescriptor()->FindFieldByName(name))) {
      return Invalid(name, " is set, but this operator does not take it");
    }
  }
  return absl::OkStatus();
}

}  // namespace octavo
