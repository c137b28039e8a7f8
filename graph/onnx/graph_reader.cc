#include "graph/onnx/graph_reader.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "graph/onnx/node_order.h"
#include "graph/onnx/opset.h"
#include "graph/onnx/problems.h"
#include "graph/onnx/tensors.h"
#include "graph/ops/registry.h"

namespace octavo::onnx_import {
namespace {

using Names = google::protobuf::RepeatedPtrField<std::string>;

bool IsStandardDomain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

bool IsRegistered(const OperatorCall& call) {
  return std::ranges::any_of(OperatorTable(), [&](const OperatorEntry& entry) {
    return entry.type == call.type && entry.domain == call.domain;
  });
}

// Optional inputs and outputs at the end may be left out, or given empty names.
int CountUpToLastName(const Names& names) {
  int count = names.size();
  while (count > 0 && names[count - 1].empty()) --count;
  return count;
}

std::string NodeLabel(const onnx::NodeProto& node) {
  if (!node.name().empty()) return Label(node.op_type(), node.name());
  return Label(absl::StrCat(node.op_type(), " giving"), node.output(0));
}

class GraphReader {
 public:
  GraphReader(onnx::ModelProto& model, ExternalData external)
      : proto_(*model.mutable_graph()), external_(std::move(external)) {
    for (const onnx::OperatorSetIdProto& imported : model.opset_import()) {
      if (IsStandardDomain(imported.domain())) opset_ = imported.version();
    }
    for (onnx::TensorProto& tensor : *proto_.mutable_initializer()) {
      initializers_[tensor.name()] = &tensor;
    }
  }

  absl::StatusOr<Graph> Read() {
    ABSL_ASSIGN_OR_RETURN(const std::vector<int> order, OrderNodes(proto_));
    for (const onnx::SparseTensorProto& tensor : proto_.sparse_initializer()) {
      problems_.Add(Label("tensor", tensor.values().name()),
                    Unsupported("sparse initializers are not supported"));
      values_[tensor.values().name()] = graph_.AddValue();
    }
    for (const onnx::ValueInfoProto& input : proto_.input()) {
      // Before IR version 4 every initializer had to be listed as an input.
      if (initializers_.contains(input.name())) continue;
      problems_.Add(Label("input", input.name()), ReadInput(input));
    }
    for (const int index : order) ReadNode(*proto_.mutable_node(index));
    for (const onnx::ValueInfoProto& output : proto_.output()) {
      const std::string label = Label("output", output.name());
      problems_.Add(label, ReadOutput(output, label));
    }
    ABSL_RETURN_IF_ERROR(problems_.ToStatus());
    if (graph_.outputs.empty()) return Invalid("the model has no outputs");
    return std::move(graph_);
  }

 private:
  absl::Status Define(std::string_view name, ValueId value) {
    if (!initializers_.contains(name) && values_.emplace(name, value).second)
      return absl::OkStatus();
    return Invalid("tensor '", name, "' is defined twice");
  }

  // After a problem, gives a stand-in.
  ValueId Find(std::string_view name, std::string_view reader) {
    if (name.empty()) return kOmitted;
    const auto [entry, is_new] = values_.try_emplace(name);
    if (!is_new) return entry->second;
    const auto initializer = initializers_.find(name);
    absl::StatusOr<Tensor> tensor = initializer == initializers_.end()
                                        ? Invalid("nothing defines it")
                                        : TakeTensor(*initializer->second, external_);
    if (tensor.ok()) return entry->second = graph_.AddConstant(*std::move(tensor));
    problems_.Add(absl::StrCat(Label("tensor", name), " of ", reader), tensor.status());
    return entry->second = graph_.AddValue();
  }

  absl::Status ReadInput(const onnx::ValueInfoProto& input) {
    const ValueId value = graph_.AddValue();
    ABSL_RETURN_IF_ERROR(Define(input.name(), value));
    ABSL_ASSIGN_OR_RETURN(Port port, ReadPort(input));
    if (input.type().tensor_type().elem_type() == onnx::TensorProto::UNDEFINED) {
      return Invalid("has no element type");
    }
    port.value = value;
    graph_.inputs.push_back(std::move(port));
    return absl::OkStatus();
  }

  absl::Status ReadOutput(const onnx::ValueInfoProto& output, std::string_view label) {
    ABSL_ASSIGN_OR_RETURN(Port port, ReadPort(output));
    port.value = Find(output.name(), label);
    if (output_names_.insert(output.name()).second) graph_.outputs.push_back(std::move(port));
    return absl::OkStatus();
  }

  void ReadNode(onnx::NodeProto& node) {
    OperatorCall call{.type = node.op_type(),
                      .outputs = static_cast<size_t>(CountUpToLastName(node.output())),
                      .domain = IsStandardDomain(node.domain()) ? "" : node.domain(),
                      .source = NodeLabel(node)};
    for (int i = 0, count = CountUpToLastName(node.input()); i < count; ++i) {
      call.inputs.push_back(Find(node.input(i), call.source));
    }
    const absl::StatusOr<std::vector<ValueId>> results = Lower(node, call);
    problems_.Add(call.source, results.status());
    for (size_t i = 0; i < call.outputs; ++i) {
      const std::string& name = node.output(static_cast<int>(i));
      if (name.empty()) continue;
      problems_.Add(call.source, Define(name, results.ok() ? (*results)[i] : graph_.AddValue()));
    }
  }

  absl::StatusOr<std::vector<ValueId>> Lower(onnx::NodeProto& node, OperatorCall call) {
    // Then its name is the problem, and not its attributes or version.
    if (!IsRegistered(call)) return AddOperator(graph_, std::move(call));
    if (call.domain.empty()) {
      if (!opset_) return Invalid("the model imports no opset for the standard operators");
      ABSL_ASSIGN_OR_RETURN(call.opset, LoweringOpset(call.type, *opset_));
    }
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      const std::string label = Label("attribute", attribute.name());
      absl::StatusOr<AttributeValue> value = TakeAttribute(attribute, external_);
      if (!value.ok()) return WithContext(value.status(), label);
      if (!call.attributes.emplace(attribute.name(), *std::move(value)).second) {
        return Invalid(label, " is given twice");
      }
    }
    return AddOperator(graph_, std::move(call));
  }

  onnx::GraphProto& proto_;
  ExternalData external_;
  std::optional<int64_t> opset_;
  // The keys point into the proto.
  absl::flat_hash_map<std::string_view, onnx::TensorProto*> initializers_;
  absl::flat_hash_map<std::string_view, ValueId> values_;
  absl::flat_hash_set<std::string_view> output_names_;
  Graph graph_;
  Problems problems_;
};

}  // namespace

absl::StatusOr<Graph> TakeGraph(onnx::ModelProto& model, ExternalData external) {
  return GraphReader(model, std::move(external)).Read();
}

}  // namespace octavo::onnx_import
