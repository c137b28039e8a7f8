#include "graph/ops/registry.h"

#include <algorithm>
#include <ranges>
#include <type_traits>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_join.h"

namespace octavo {
namespace {

absl::Status CheckInputs(const OperatorEntry& entry, const std::vector<ValueId>& inputs) {
  if (std::cmp_greater(inputs.size(), entry.max_inputs)) {
    return Invalid("has ", inputs.size(), " inputs but takes at most ", entry.max_inputs);
  }
  for (int i = 0; i < entry.min_inputs; ++i) {
    if (std::cmp_greater_equal(i, inputs.size()) || inputs[i] == kOmitted) {
      return Invalid("input ", i, " is required");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<ValueId>> Lower(Graph& graph, const OperatorCall& call) {
  const std::span<const OperatorEntry> table = OperatorTable();
  const auto entry = std::ranges::find_if(table, [&](const OperatorEntry& candidate) {
    return candidate.type == call.type && candidate.domain == call.domain;
  });
  if (entry == table.end()) {
    return Unsupported("operator ", call.domain, call.domain.empty() ? "" : ".", call.type,
                       " is not supported");
  }
  ABSL_RETURN_IF_ERROR(CheckInputs(*entry, call.inputs));

  Lowering lowering{graph, call, Attributes(call.attributes)};
  ABSL_RETURN_IF_ERROR(entry->lower(lowering));
  if (const std::vector<std::string> unread = lowering.attributes.Unread(); !unread.empty()) {
    return Unsupported("attribute '", absl::StrJoin(unread, "', '"),
                       "' is not supported, or has the wrong type");
  }
  if (lowering.results.size() < call.outputs) {
    return Unsupported("output ", lowering.results.size(), " is not supported");
  }
  lowering.results.resize(call.outputs);
  return std::move(lowering.results);
}

template <typename T>
bool AppendValue(std::string& text, const T& value) {
  if constexpr (std::is_same_v<T, Tensor>) {
    constexpr size_t kMaxBytes = 64;
    if (value.bytes() > kMaxBytes) return false;
    absl::StrAppend(&text, FormatInfo(value.info()),
                    std::string_view(value.template data<char>(), value.bytes()));
  } else if constexpr (std::is_arithmetic_v<T>) {
    text.append(reinterpret_cast<const char*>(&value), sizeof(value));
  } else if constexpr (std::ranges::range<T>) {
    return AppendValue(text, value.size()) &&
           std::ranges::all_of(value, [&](const auto& each) { return AppendValue(text, each); });
  } else {
    return false;
  }
  return true;
}

// All that a lowering can see of the call, or empty if that is too much to compare.
std::string FormOf(const OperatorCall& call) {
  std::string form = absl::StrCat(call.domain, ".", call.type, " ", call.opset, " ", call.outputs,
                                  " ", call.four_bit_inputs);
  for (const ValueId id : call.inputs) form += id == kOmitted ? '-' : '+';
  for (const auto& [name, value] : call.attributes) {
    absl::StrAppend(&form, " ", name, "=", value.index());
    if (!std::visit([&](const auto& each) { return AppendValue(form, each); }, value)) return "";
  }
  return form;
}

}  // namespace

absl::StatusOr<std::vector<ValueId>> AddOperator(Graph& graph, OperatorCall call) {
  if (call.source.empty()) call.source = call.type;
  const size_t first = graph.nodes.size();
  absl::StatusOr<std::vector<ValueId>> results = Lower(graph, call);
  if (!results.ok()) return WithContext(results.status(), call.source);
  const std::string form = FormOf(call);
  for (size_t i = first; i < graph.nodes.size() && !form.empty(); ++i) {
    graph.nodes[i].form = absl::StrCat(i - first, " ", form);
  }
  return results;
}

OpPtr MakeOp(std::string_view type, size_t inputs, AttributeMap attributes) {
  Graph graph;
  OperatorCall call{.type = std::string(type), .attributes = std::move(attributes)};
  for (size_t i = 0; i < inputs; ++i) call.inputs.push_back(graph.AddValue());
  CHECK_OK(AddOperator(graph, std::move(call)));
  CHECK_EQ(graph.nodes.size(), 1U) << type;
  return graph.nodes.front().op;
}

absl::Status Lowering::Emit(OpPtr op) { return Emit(std::move(op), call.inputs); }

absl::Status Lowering::Emit(OpPtr op, std::vector<ValueId> inputs) {
  results = graph.AddNode(std::move(op), std::move(inputs), call.source, call.outputs);
  return absl::OkStatus();
}

absl::Status Lowering::Return(ValueId value) {
  results = {value};
  return absl::OkStatus();
}

ValueId Lowering::Add(OpPtr op, std::vector<ValueId> inputs) {
  return graph.AddNode(std::move(op), std::move(inputs), call.source).front();
}

absl::StatusOr<ValueId> Lowering::Add(std::string type, std::vector<ValueId> inputs,
                                      AttributeMap attributes) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<ValueId> values,
                        Lower(graph, {.type = std::move(type),
                                      .inputs = std::move(inputs),
                                      .attributes = std::move(attributes),
                                      .source = call.source}));
  return values.front();
}

}  // namespace octavo
