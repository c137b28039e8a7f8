#include "graph/onnx/graph_reader.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/strip.h"
#include "graph/onnx/functions.h"
#include "graph/onnx/half_floats.h"
#include "graph/onnx/node_order.h"
#include "graph/onnx/opset.h"
#include "graph/onnx/problems.h"
#include "graph/onnx/scope.h"
#include "graph/onnx/tensors.h"
#include "graph/ops/registry.h"

namespace octavo::onnx_import {
namespace {

using Names = google::protobuf::RepeatedPtrField<std::string>;
using BoundAttributes = std::vector<std::pair<std::string_view, BoundAttribute>>;
using Values = std::vector<ValueId>;

// Of branches and loops within one another.
constexpr int kMaxSubgraphDepth = 16;

bool IsRegistered(const OperatorCall& call) {
  return std::ranges::any_of(OperatorTable(), [&](const OperatorEntry& entry) {
    return entry.type == call.type && entry.domain == call.domain;
  });
}

// Optional outputs at the end may be left out, or given empty names.
size_t CountUpToLastName(const Names& names) {
  int count = names.size();
  while (count > 0 && names[count - 1].empty()) --count;
  return count;
}

std::string NodeLabel(const onnx::NodeProto& node) {
  if (!node.name().empty()) return Label(node.op_type(), node.name());
  return Label(absl::StrCat(node.op_type(), " giving"), node.output(0));
}

// Of a model or a function.
std::optional<int64_t> StandardOpset(const auto& proto) {
  std::optional<int64_t> opset;
  for (const onnx::OperatorSetIdProto& imported : proto.opset_import()) {
    if (DomainName(imported.domain()).empty()) opset = imported.version();
  }
  return opset;
}

class ModelReader {
 public:
  ModelReader(onnx::ModelProto& model, ExternalData& external)
      : model_(model), external_(external), opset_(StandardOpset(model)), functions_(model) {}

  absl::StatusOr<Graph> Read() {
    Draft draft;
    Scope scope{draft};
    ReadGraph(*model_.mutable_graph(), scope);
    ABSL_RETURN_IF_ERROR(problems_.ToStatus());
    if (draft.graph().outputs.empty()) return Invalid("the model has no outputs");
    return std::move(draft.graph());
  }

 private:
  void Report(const Scope& scope, std::string_view label, const absl::Status& status) {
    if (!status.ok()) problems_.Add(absl::StrCat(label, scope.where), status);
  }

  void ReadGraph(onnx::GraphProto& proto, Scope& scope) {
    Graph& graph = scope.draft.graph();
    const bool is_body = scope.outer != nullptr;
    for (onnx::TensorProto& tensor : *proto.mutable_initializer()) {
      scope.initializers[tensor.name()] = &tensor;
    }
    for (const onnx::SparseTensorProto& tensor : proto.sparse_initializer()) {
      Report(scope, Label("tensor", tensor.values().name()),
             Unsupported("sparse initializers are not supported"));
      scope.values[tensor.values().name()] = graph.AddValue();
    }
    for (const onnx::ValueInfoProto& input : proto.input()) {
      // Before IR version 4 every initializer had to be listed as an input.
      if (scope.initializers.contains(input.name())) continue;
      const std::string label = Label("input", input.name());
      Port& port = graph.inputs.emplace_back(Declare(input, scope, label));
      port.value = graph.AddValue();
      const ValueId wide = scope.draft.halves().Widen(port.value, port.type, label);
      Report(scope, label, Define(scope, input.name(), wide));
      if (!is_body && !HasElementType(input)) Report(scope, label, Invalid("has no element type"));
    }
    std::vector<std::string_view> names;
    for (const onnx::ValueInfoProto& output : proto.output()) names.push_back(output.name());
    const Values results = ReadNodes(*proto.mutable_node(), names, scope);
    absl::flat_hash_set<std::string_view> seen;
    for (size_t i = 0; i < names.size(); ++i) {
      if (!is_body && !seen.insert(names[i]).second) continue;
      const std::string label = Label("output", names[i]);
      Port port = Declare(proto.output(static_cast<int>(i)), scope, label);
      port.value = scope.draft.halves().Narrow(results[i], port.type, label);
      graph.outputs.push_back(std::move(port));
    }
  }

  static bool HasElementType(const onnx::ValueInfoProto& proto) {
    const onnx::TypeProto& type = proto.type();
    // ReadPort refuses the other kinds by name.
    if (!type.has_tensor_type()) return type.value_case() != onnx::TypeProto::VALUE_NOT_SET;
    return type.tensor_type().elem_type() != onnx::TensorProto::UNDEFINED;
  }

  // A body's declarations are only hints, and may be of sequences.
  Port Declare(const onnx::ValueInfoProto& proto, const Scope& scope, std::string_view label) {
    absl::StatusOr<Port> port = ReadPort(proto);
    if (scope.outer == nullptr) Report(scope, label, port.status());
    if (scope.outer != nullptr && port.ok()) port->type = Widened(port->type);
    return port.ok() ? *std::move(port) : Port{.name = Printable(proto.name())};
  }

  // Gives a value for each of `outputs`, whatever goes wrong.
  Values ReadNodes(Nodes& nodes, std::span<const std::string_view> outputs, Scope& scope) {
    const absl::StatusOr<std::vector<int>> order = OrderNodes(nodes, outputs);
    Report(scope, "the nodes", order.status());
    for (const int index : order.value_or(std::vector<int>())) ReadNode(nodes[index], scope);
    Values results;
    for (const std::string_view name : outputs) {
      const std::string label = Label("output", name);
      const ValueId value = order.ok() ? Find(scope, name, label) : scope.draft.graph().AddValue();
      if (value == kOmitted) Report(scope, label, Invalid("has no value"));
      results.push_back(value == kOmitted ? scope.draft.graph().AddValue() : value);
    }
    return results;
  }

  static absl::Status Define(Scope& scope, std::string_view name, ValueId value) {
    if (!scope.initializers.contains(name) && scope.values.emplace(name, value).second) {
      return absl::OkStatus();
    }
    return Invalid("tensor '", name, "' is defined twice");
  }

  // After a problem, gives a stand-in.
  ValueId Find(Scope& scope, std::string_view name, std::string_view reader) {
    if (name.empty()) return kOmitted;
    Scope* owner = &scope;
    while (owner->outer != nullptr && !owner->values.contains(name) &&
           !owner->initializers.contains(name)) {
      owner = owner->outer;
    }
    if (!owner->values.contains(name)) {
      const auto initializer = owner->initializers.find(name);
      const bool exists = initializer != owner->initializers.end();
      if (!exists) owner = &scope;
      absl::StatusOr<Tensor> tensor =
          exists ? TensorOf(*initializer->second) : Invalid("nothing defines it");
      Report(scope, absl::StrCat(Label("tensor", name), " of ", reader), tensor.status());
      Graph& graph = owner->draft.graph();
      owner->values[name] = tensor.ok() ? graph.AddConstant(*std::move(tensor)) : graph.AddValue();
    }
    return scope.draft.Reach(owner->draft, owner->values[name], name);
  }

  // A tensor can be taken only once, and each call of a function reads it.
  absl::StatusOr<Tensor> TensorOf(onnx::TensorProto& proto) {
    const auto [entry, is_new] = tensors_.try_emplace(&proto);
    absl::StatusOr<Tensor>& tensor = entry->second;
    if (!is_new) return tensor;
    tensor = TakeTensor(proto, external_);
    if (tensor.ok()) tensor = Widened(*std::move(tensor));
    if (tensor.ok() && HasFourBits(proto)) four_bit_data_.insert(tensor->data());
    return tensor;
  }

  InputSet FindFourBitInputs(const Graph& graph, const Values& inputs) const {
    InputSet found = 0;
    for (size_t i = 0; i < std::min<size_t>(inputs.size(), 31); ++i) {
      const Tensor* constant = graph.constant(inputs[i]);
      if (constant != nullptr && four_bit_data_.contains(constant->data())) found |= Inputs(i);
    }
    return found;
  }

  void ReadNode(onnx::NodeProto& node, Scope& scope) {
    const std::string label = NodeLabel(node);
    // At run time a branch or loop adds its own name to an error, but an inlined function is gone.
    OperatorCall call{.type = node.op_type(),
                      .outputs = CountUpToLastName(node.output()),
                      .domain = std::string(DomainName(node.domain())),
                      .source = scope.outer == nullptr ? label + scope.where : label};
    for (const std::string& name : node.input()) call.inputs.push_back(Find(scope, name, label));
    while (!call.inputs.empty() && call.inputs.back() == kOmitted) call.inputs.pop_back();

    const absl::StatusOr<Values> results = Lower(node, scope, call);
    const absl::Status& status = results.status();
    Report(scope, label, {status.code(), absl::StripPrefix(status.message(), call.source + ": ")});
    for (size_t i = 0; i < call.outputs; ++i) {
      const std::string& name = node.output(static_cast<int>(i));
      if (name.empty()) continue;
      Report(scope, label,
             Define(scope, name, results.ok() ? (*results)[i] : scope.draft.graph().AddValue()));
    }
  }

  absl::StatusOr<Values> Lower(onnx::NodeProto& node, Scope& scope, OperatorCall call) {
    ABSL_ASSIGN_OR_RETURN(const BoundAttributes attributes, BindAttributes(node, scope));
    const bool is_registered = IsRegistered(call);
    if (!is_registered || !node.overload().empty()) {
      ABSL_ASSIGN_OR_RETURN(onnx::FunctionProto* const function, functions_.Find(node));
      if (function != nullptr) return Inline(*function, node, attributes, call.inputs, scope);
    }
    ABSL_RETURN_IF_ERROR(ReadBodies(node, attributes, scope.draft, call));
    // Then its name is the problem, and not its attributes or version.
    if (!is_registered) return AddOperator(scope.draft.graph(), std::move(call));
    if (call.domain.empty()) {
      std::optional<int64_t> opset;
      if (scope.call != nullptr) opset = StandardOpset(*scope.call->function);
      if (!opset) opset = opset_;
      if (!opset) return Invalid("the model imports no opset for the standard operators");
      ABSL_ASSIGN_OR_RETURN(call.opset, LoweringOpset(call.type, *opset));
    }
    for (const auto& [name, attribute] : attributes) {
      if (attribute.proto->has_g()) continue;
      absl::StatusOr<AttributeValue> value = ValueOf(*attribute.proto);
      if (!value.ok()) return WithContext(value.status(), Label("attribute", name));
      call.attributes.emplace(name, *std::move(value));
    }
    call.four_bit_inputs = FindFourBitInputs(scope.draft.graph(), call.inputs);
    return scope.draft.halves().AddWidened(std::move(call));
  }

  absl::StatusOr<AttributeValue> ValueOf(onnx::AttributeProto& attribute) {
    if (!attribute.has_t()) return ReadAttribute(attribute);
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, TensorOf(*attribute.mutable_t()));
    return AttributeValue(std::move(tensor));
  }

  // Follows references to a function's attributes. One that leads nowhere is an omitted attribute.
  absl::StatusOr<BoundAttributes> BindAttributes(onnx::NodeProto& node, Scope& scope) {
    BoundAttributes bound;
    absl::flat_hash_set<std::string_view> names;
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      const std::string_view name = attribute.name();
      if (!names.insert(name).second) return Invalid(Label("attribute", name), " is given twice");
      if (attribute.ref_attr_name().empty()) {
        bound.emplace_back(name, BoundAttribute{&attribute, &scope});
        continue;
      }
      if (scope.call == nullptr) {
        return Invalid(Label("attribute", name), " refers to a function's, outside any function");
      }
      const auto given = scope.call->attributes.find(attribute.ref_attr_name());
      if (given == scope.call->attributes.end()) continue;
      bound.emplace_back(name, given->second);
      const onnx::AttributeProto& value = *given->second.proto;
      ABSL_RETURN_IF_ERROR(functions_.Spend(0, value.has_t() ? 0 : value.ByteSizeLong()));
    }
    return bound;
  }

  absl::Status ReadBodies(const onnx::NodeProto& node, const BoundAttributes& attributes,
                          Draft& outer, OperatorCall& call) {
    std::deque<Draft> drafts;
    std::vector<Draft*> bodies;
    std::vector<std::string_view> names;
    for (const auto& [name, attribute] : attributes) {
      if (!attribute.proto->has_g()) continue;
      if (outer.depth() == kMaxSubgraphDepth) {
        return Unsupported("subgraphs nested more than ", kMaxSubgraphDepth,
                           " deep are not supported");
      }
      if (call_depth_ > 0) {
        ABSL_RETURN_IF_ERROR(functions_.Spend(1 + attribute.proto->g().node_size(), 0));
      }
      Scope scope{drafts.emplace_back(&outer), attribute.scope, attribute.scope->call,
                  " in " + NodeLabel(node)};
      ReadGraph(*attribute.proto->mutable_g(), scope);
      bodies.push_back(&scope.draft);
      names.push_back(name);
    }
    // No operator takes more, and each would get an input for all that the others capture.
    if (bodies.size() > 2) return Unsupported("more than two subgraphs are not supported");
    call.captured = Draft::Close(bodies);
    for (size_t i = 0; i < bodies.size(); ++i) {
      call.attributes.emplace(names[i],
                              std::make_shared<const Graph>(std::move(bodies[i]->graph())));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Values> Inline(onnx::FunctionProto& function, const onnx::NodeProto& node,
                                const BoundAttributes& attributes, const Values& inputs,
                                Scope& caller) {
    ABSL_RETURN_IF_ERROR(CheckNotRecursive(function, caller.call));
    if (call_depth_ == kMaxCallDepth) {
      return Unsupported("functions nested more than ", kMaxCallDepth, " deep are not supported");
    }
    const auto outputs = static_cast<int>(CountUpToLastName(node.output()));
    if (std::ssize(inputs) > function.input_size() || outputs > function.output_size()) {
      return Invalid("has ", inputs.size(), " inputs and ", outputs,
                     " outputs but its function has ", function.input_size(), " and ",
                     function.output_size());
    }
    ABSL_RETURN_IF_ERROR(functions_.Spend(1 + function.node_size(), 0));
    ++call_depth_;
    const absl::Cleanup leave = [this] { --call_depth_; };

    FunctionCall call{&function, caller.call, {attributes.begin(), attributes.end()}};
    Scope scope{.draft = caller.draft, .call = &call, .where = " in " + NodeLabel(node)};
    for (onnx::AttributeProto& preset : *function.mutable_attribute_proto()) {
      call.attributes.try_emplace(preset.name(), BoundAttribute{&preset, &scope});
    }
    for (int i = 0; i < function.input_size(); ++i) {
      Report(scope, Label("input", function.input(i)),
             Define(scope, function.input(i), i < std::ssize(inputs) ? inputs[i] : kOmitted));
    }
    std::vector<std::string_view> wanted;
    for (int i = 0; i < outputs; ++i) {
      if (!node.output(i).empty()) wanted.push_back(function.output(i));
    }
    const Values made = ReadNodes(*function.mutable_node(), wanted, scope);
    // By now the tensors have been taken out of it.
    ABSL_RETURN_IF_ERROR(functions_.Spend(0, function.ByteSizeLong()));
    Values results;
    for (int i = 0, next = 0; i < outputs; ++i) {
      results.push_back(node.output(i).empty() ? kOmitted : made[next++]);
    }
    return results;
  }

  onnx::ModelProto& model_;
  ExternalData& external_;
  const std::optional<int64_t> opset_;
  Functions functions_;
  int call_depth_ = 0;
  absl::flat_hash_map<const onnx::TensorProto*, absl::StatusOr<Tensor>> tensors_;
  absl::flat_hash_set<const void*> four_bit_data_;
  Problems problems_;
};

}  // namespace

absl::StatusOr<Graph> TakeGraph(onnx::ModelProto& model, ExternalData external) {
  return ModelReader(model, external).Read();
}

}  // namespace octavo::onnx_import
