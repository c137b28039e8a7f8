#include "graph/plan/sections.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "graph/dynamic_op.h"
#include "graph/passes/branches.h"

namespace octavo {
namespace {

bool IsDynamic(const Node& node) {
  return dynamic_cast<const DynamicOp*>(node.op.get()) != nullptr;
}

// Static sections run at odd times, and dynamic nodes at the even times between them.
class Cutter {
 public:
  explicit Cutter(const Graph& graph)
      : graph_(graph),
        from_shapes_(FindShapeValues(graph)),
        producers_(graph.values.size()),
        times_(graph.values.size()),
        moves_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      int time = 0;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.inputs[i] == kOmitted) continue;
        time = std::max(time, times_[node.inputs[i]] + (NeedsData(node, i) ? 1 : 0));
      }
      if ((time % 2 == 0) != IsDynamic(node)) ++time;
      is_static_ &= time == 1;
      for (const ValueId id : node.outputs) {
        times_[id] = time;
        producers_[id] = &node;
      }
    }
  }

  bool is_static() const { return is_static_; }

  // From the last section back, since each says what the earlier ones must give.
  std::vector<Section> Cut() {
    FindMovingValues();
    for (const Port& port : graph_.outputs) {
      Want(port.value);
      output_names_.emplace(port.value, port.name);
    }
    std::vector<Section> sections;
    while (!wanted_.empty()) {
      const auto entry = wanted_.extract(std::prev(wanted_.end()));
      if (entry.key() % 2 == 1) {
        sections.push_back(StaticSection(entry.key(), entry.mapped()));
        continue;
      }
      for (const Node* node : DynamicNodes(entry.key(), entry.mapped()) | std::views::reverse) {
        sections.push_back({node->inputs, node->outputs, node});
      }
    }
    std::ranges::reverse(sections);
    return sections;
  }

 private:
  bool NeedsData(const Node& node, size_t input) const {
    return !IsDynamic(node) && Contains(node.op->traits().constant_inputs, input) &&
           !from_shapes_[node.inputs[input]];
  }

  // Some nodes go with their readers instead: those of a branch, which may be wrong to run unless
  // it is taken, and dequantization and whatever reads only constants, which the passes look for.
  void FindMovingValues() {
    std::vector<bool> always_read(graph_.values.size());
    std::vector<bool> stays(graph_.values.size());
    for (const Port& port : graph_.outputs) always_read[port.value] = true;
    const auto always_runs = [&](const Node& node) {
      return std::ranges::any_of(node.outputs, [&](ValueId id) { return always_read[id]; });
    };
    for (const Node& node : graph_.nodes | std::views::reverse) {
      const bool runs = always_runs(node);
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const ValueId id = node.inputs[i];
        if (id == kOmitted) continue;
        if (NeedsData(node, i)) stays[id] = true;
        if (stays[id] || IsDynamic(node) || (runs && (i == 0 || !IsChoice(*node.op)))) {
          always_read[id] = true;
        }
      }
    }
    std::vector<bool> fixed(graph_.values.size());
    for (const Node& node : graph_.nodes) {
      if (IsDynamic(node)) continue;
      const bool is_fixed = std::ranges::all_of(node.inputs, [&](ValueId id) {
        return id == kOmitted || fixed[id] || graph_.constant(id) != nullptr;
      });
      const bool moves =
          (is_fixed || !always_runs(node) || node.op->name() == "DequantizeLinear") &&
          std::ranges::none_of(node.outputs, [&](ValueId id) { return stays[id]; });
      for (const ValueId id : node.outputs) {
        fixed[id] = is_fixed;
        moves_[id] = moves;
      }
    }
  }

  void Want(ValueId id) {
    if (id != kOmitted && producers_[id] != nullptr) wanted_[times_[id]].insert(id);
  }

  // The nodes behind `values` that `belongs` admits, in the graph's order, and what else they read.
  template <typename Belongs>
  std::pair<std::set<const Node*>, std::set<ValueId>> Gather(const std::set<ValueId>& values,
                                                             Belongs belongs) {
    std::set<const Node*> nodes;
    std::set<ValueId> inputs;
    for (std::vector<ValueId> pending(values.begin(), values.end()); !pending.empty();) {
      const ValueId id = pending.back();
      pending.pop_back();
      if (id == kOmitted || graph_.constant(id) != nullptr) continue;
      if (producers_[id] == nullptr || !belongs(id)) {
        inputs.insert(id);
        Want(id);
      } else if (nodes.insert(producers_[id]).second) {
        pending.insert(pending.end(), producers_[id]->inputs.begin(), producers_[id]->inputs.end());
      }
    }
    return {std::move(nodes), std::move(inputs)};
  }

  std::set<const Node*> DynamicNodes(int time, const std::set<ValueId>& values) {
    return Gather(values, [&](ValueId id) { return times_[id] == time; }).first;
  }

  Section StaticSection(int time, const std::set<ValueId>& values) {
    const auto [nodes, inputs] =
        Gather(values, [&](ValueId id) { return times_[id] == time || moves_[id]; });
    Section section{{inputs.begin(), inputs.end()}, {values.begin(), values.end()}};
    Graph& graph = section.graph;
    absl::flat_hash_map<ValueId, ValueId> inner;
    const auto rename = [&](ValueId& id) {
      if (id == kOmitted) return;
      const auto [entry, is_new] = inner.try_emplace(id, static_cast<ValueId>(graph.values.size()));
      if (is_new) graph.values.push_back(graph_.values[id]);
      id = entry->second;
    };
    for (const ValueId id : inputs) {
      const auto port = std::ranges::find(graph_.inputs, id, &Port::value);
      graph.inputs.push_back(port != graph_.inputs.end()
                                 ? *port
                                 : Port{.name = std::string(producers_[id]->label()), .value = id});
      rename(graph.inputs.back().value);
    }
    for (const Node* node : nodes) {
      Node& copy = graph.nodes.emplace_back(*node);
      std::ranges::for_each(copy.inputs, rename);
      std::ranges::for_each(copy.outputs, rename);
    }
    for (const ValueId id : values) {
      graph.outputs.push_back({.name = output_names_[id], .value = id});
      rename(graph.outputs.back().value);
    }
    return section;
  }

  const Graph& graph_;
  const std::vector<bool> from_shapes_;
  std::vector<const Node*> producers_;
  // When each value is ready; inputs and constants are at 0.
  std::vector<int> times_;
  std::vector<bool> moves_;
  bool is_static_ = true;
  // By time, what later sections read.
  std::map<int, std::set<ValueId>> wanted_;
  absl::flat_hash_map<ValueId, std::string> output_names_;
};

}  // namespace

bool IsStatic(const Graph& graph) { return Cutter(graph).is_static(); }

std::vector<Section> CutIntoSections(const Graph& graph) { return Cutter(graph).Cut(); }

}  // namespace octavo
