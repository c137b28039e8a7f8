#include "graph/passes/editor.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>

#include "absl/log/check.h"

namespace octavo {
namespace {

bool Named(const Node* node, std::string_view op_name) {
  return node != nullptr && (op_name.empty() || node->op->name() == op_name);
}

// A step is known by its convolution or product, not by the conversions around it.
bool IsConversion(const Node& node) {
  return node.op->name() == "QuantizeLinear" || node.op->name() == "DequantizeLinear";
}

}  // namespace

ValueLinks::ValueLinks(Graph& graph)
    : producers(graph.values.size()), readers(graph.values.size()) {
  for (Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) producers[id] = &node;
    for (const ValueId id : node.inputs) {
      if (id != kOmitted) ++readers[id];
    }
  }
  for (const Port& port : graph.outputs) ++readers[port.value];
}

void RemoveDeadCode(Graph& graph) {
  std::vector<Node*> producers(graph.values.size());
  for (Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) producers[id] = &node;
  }

  // Depth first with a stack of our own, since a model can be arbitrarily deep.
  std::vector<bool> seen(graph.values.size());
  std::vector<bool> placed(graph.nodes.size());
  std::vector<std::pair<ValueId, bool>> stack;
  for (const Port& port : graph.outputs | std::views::reverse)
    stack.emplace_back(port.value, false);
  std::vector<Node> ordered;
  while (!stack.empty()) {
    const auto [id, inputs_placed] = stack.back();
    stack.pop_back();
    if (id == kOmitted || (seen[id] && !inputs_placed)) continue;
    seen[id] = true;
    Node* node = producers[id];
    if (node == nullptr || placed[node - graph.nodes.data()]) continue;
    if (inputs_placed) {
      placed[node - graph.nodes.data()] = true;
      for (const ValueId output : node->outputs) seen[output] = true;
      ordered.push_back(std::move(*node));
      continue;
    }
    stack.emplace_back(id, true);
    for (const ValueId input : node->inputs | std::views::reverse) stack.emplace_back(input, false);
  }
  graph.nodes = std::move(ordered);
  for (size_t id = 0; id < seen.size(); ++id) {
    if (!seen[id]) graph.values[id].constant.reset();
  }
}

Editor::Editor(Graph& graph)
    : graph_(graph),
      nodes_(std::make_move_iterator(graph.nodes.begin()),
             std::make_move_iterator(graph.nodes.end())),
      producers_(graph.values.size()),
      consumers_(graph.values.size()) {
  for (Node& node : nodes_) Link(node);
}

Editor::~Editor() {
  graph_.nodes.assign(std::make_move_iterator(nodes_.begin()),
                      std::make_move_iterator(nodes_.end()));
  RemoveDeadCode(graph_);
}

void Editor::Link(Node& node) {
  producers_.resize(graph_.values.size());
  consumers_.resize(graph_.values.size());
  for (const ValueId id : node.outputs) producers_[id] = &node;
  for (const ValueId id : node.inputs) {
    if (id != kOmitted) consumers_[id].push_back(&node);
  }
}

void Editor::ForEachNode(absl::FunctionRef<void(Node&)> visit) {
  const size_t original = nodes_.size();
  size_t next_added = original;
  for (size_t next = 0; next < original || next_added < nodes_.size();) {
    Node& node = nodes_[next_added < nodes_.size() ? next_added++ : next++];
    if (!dropped_.contains(&node)) visit(node);
  }
}

std::optional<Tensor> Editor::constant(ValueId id) const {
  return id == kOmitted ? std::nullopt : graph_.values[id].constant;
}

std::optional<float> Editor::Scalar(ValueId id) const {
  const Tensor* tensor = graph_.constant(id);
  if (tensor == nullptr || tensor->count() != 1) return std::nullopt;
  return tensor->ToFloats().front();
}

Node* Editor::Producer(ValueId id, std::string_view op_name) const {
  return id != kOmitted && Named(producers_[id], op_name) ? producers_[id] : nullptr;
}

Node* Editor::SoleConsumer(ValueId id, std::string_view op_name) const {
  if (id == kOmitted || consumers_[id].size() != 1 || IsOutput(id)) return nullptr;
  return Named(consumers_[id].front(), op_name) ? consumers_[id].front() : nullptr;
}

std::vector<Node*> Editor::Consumers(ValueId id) const {
  return id == kOmitted ? std::vector<Node*>() : consumers_[id];
}

bool Editor::IsOutput(ValueId id) const {
  return std::ranges::find(graph_.outputs, id, &Port::value) != graph_.outputs.end();
}

ValueId Editor::AddConstant(Tensor tensor) {
  producers_.push_back(nullptr);
  consumers_.emplace_back();
  return graph_.AddConstant(std::move(tensor));
}

std::vector<ValueId> Editor::TryAdd(OpPtr op, std::vector<ValueId> inputs) {
  Node node{.op = std::move(op), .inputs = std::move(inputs)};
  const absl::StatusOr<TensorInfos> infos = node.op->Infer(graph_.OperandsOf(node));
  if (!infos.ok()) return {};
  for (const TensorInfo& info : *infos) {
    node.outputs.push_back(graph_.AddValue());
    graph_.values.back().info = info;
  }
  Link(nodes_.emplace_back(std::move(node)));
  return nodes_.back().outputs;
}

ValueId Editor::Add(OpPtr op, std::vector<ValueId> inputs) {
  const std::vector<ValueId> outputs = TryAdd(op, std::move(inputs));
  CHECK(!outputs.empty()) << op->name();
  return outputs.front();
}

std::vector<std::string> Editor::DropUnread(ValueId id) {
  std::vector<std::string> sources;
  std::vector<std::string> conversions;
  for (std::vector<ValueId> pending = {id}; !pending.empty();) {
    Node* node = Producer(pending.back());
    pending.pop_back();
    const auto is_read = [&](ValueId out) { return !consumers_[out].empty() || IsOutput(out); };
    if (node == nullptr || std::ranges::any_of(node->outputs, is_read)) continue;
    if (!dropped_.insert(node).second) continue;
    std::vector<std::string>& list = IsConversion(*node) ? conversions : sources;
    list.insert(list.begin(), node->sources.begin(), node->sources.end());
    for (const ValueId input : node->inputs) {
      if (input == kOmitted) continue;
      std::erase(consumers_[input], node);
      pending.push_back(input);
    }
  }
  sources.insert(sources.end(), conversions.begin(), conversions.end());
  return sources;
}

std::vector<std::string> Editor::Redirect(ValueId old, ValueId replacement) {
  CHECK(info(old) == info(replacement));
  for (Node* reader : std::exchange(consumers_[old], {})) {
    std::ranges::replace(reader->inputs, old, replacement);
    consumers_[replacement].push_back(reader);
  }
  for (Port& port : graph_.outputs) {
    if (port.value == old) port.value = replacement;
  }
  return DropUnread(old);
}

void Editor::Replace(ValueId old, ValueId replacement) {
  std::vector<std::string> sources = Redirect(old, replacement);
  Node* heir = Producer(replacement);
  if (heir == nullptr) return;
  for (std::string& source : sources) {
    if (std::ranges::find(heir->sources, source) == heir->sources.end()) {
      heir->sources.push_back(std::move(source));
    }
  }
}

bool Editor::Replace(ValueId old, OpPtr op, std::vector<ValueId> inputs) {
  const std::vector<ValueId> outputs = TryAdd(std::move(op), std::move(inputs));
  if (outputs.empty()) return false;
  if (info(outputs.front()) != info(old)) {
    DropUnread(outputs.front());
    return false;
  }
  Replace(old, outputs.front());
  return true;
}

}  // namespace octavo
