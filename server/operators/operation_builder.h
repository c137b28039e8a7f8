// What the lowering of one operation works with. Types and ranks are known at this point, and sizes
// are not. Each error names a field of the operation; the caller adds the operator.
#pragma once

#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "graph/attributes.h"
#include "graph/graph.h"
#include "octavo/v1/operators.pb.h"

namespace octavo {

struct Symbol {
  ValueId id = kOmitted;
  DataType type = DataType::kFloat32;
  int rank = 0;
};
using Symbols = std::vector<Symbol>;

struct RangeSymbols {
  Symbol min;
  Symbol max;
};

// The graph under construction, and what operands may refer to.
struct ProgramScope {
  Graph graph;
  absl::flat_hash_map<std::string, Symbol> names;
  // Tensors of an inline call that become inputs of the graph, and not constants.
  absl::flat_hash_map<const v1::Tensor*, Symbol> per_call;
};

class OperationBuilder {
 public:
  using Types = std::initializer_list<DataType>;
  using ShapeRule = std::function<absl::Status(std::span<const Shape>)>;
  static constexpr int kAnyRank = -1;

  // `source` is what errors found later, while planning or running, call the operation.
  OperationBuilder(ProgramScope& scope, std::string source)
      : scope_(scope), source_(std::move(source)) {}

  // A required operand.
  absl::StatusOr<Symbol> Read(const v1::Operand& operand, std::string_view field, Types types,
                              int rank = kAnyRank);
  // The ends have one shape, whose rank is at most `max_rank`.
  absl::StatusOr<RangeSymbols> ReadRange(const v1::Range& range, std::string_view field,
                                         int max_rank);

  // Applies `rule` to the shapes of `anchor` and `others`, now or as soon as they are known.
  // `anchor` changes so that nothing can read it before the rule has passed.
  absl::Status Require(Symbol& anchor, const Symbols& others, ShapeRule rule);

  Symbol Constant(Tensor tensor);
  // Null unless the value is a constant.
  const Tensor* constant(const Symbol& symbol) const { return scope_.graph.constant(symbol.id); }

  ValueId Add(OpPtr op, std::vector<ValueId> inputs);
  // Runs the op at once if its inputs are constant and its outputs small.
  absl::StatusOr<std::vector<ValueId>> AddOrFold(OpPtr op, std::vector<ValueId> inputs,
                                                 size_t outputs);
  // A standard ONNX operator.
  absl::StatusOr<std::vector<ValueId>> AddStandard(std::string type, std::vector<ValueId> inputs,
                                                   AttributeMap attributes = {},
                                                   size_t outputs = 1);
  ValueId Transpose(ValueId input, const Permutation& permutation);

 private:
  absl::StatusOr<Symbol> Resolve(const v1::Operand& operand);

  ProgramScope& scope_;
  std::string source_;
};

inline bool IsGiven(const v1::Operand& operand) {
  return operand.source_case() != v1::Operand::SOURCE_NOT_SET;
}

// The field `output_type`, which may be omitted if there is only one choice.
absl::StatusOr<DataType> ReadOutputType(v1::DataType type, OperationBuilder::Types choices);

// A list of `length` values from `least` to 2^31 - 1. An empty one is allowed if `may_be_empty`.
absl::StatusOr<Shape> ReadList(const google::protobuf::RepeatedField<int64_t>& list,
                               std::string_view field, size_t length, int64_t least,
                               bool may_be_empty = true);

// Refuses any of these singular fields that is set, because the operator would ignore it.
absl::Status RefuseFields(const google::protobuf::Message& message,
                          std::initializer_list<std::string_view> fields);

// An enum value's name, or its number if it has none.
template <typename Enum>
std::string EnumText(Enum value) {
  const auto* known = google::protobuf::GetEnumDescriptor<Enum>()->FindValueByNumber(value);
  return known != nullptr ? std::string(known->name()) : std::to_string(value);
}

}  // namespace octavo
