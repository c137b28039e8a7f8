#include "graph/passes/layout.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "graph/ops/transpose.h"
#include "graph/passes/editor.h"

namespace octavo {
namespace {

// Gives bytes the shape that the pass has put in the output's info.
class RelabelOp final : public Op {
 public:
  std::string_view name() const override { return "Relabel"; }
  OpTraits traits() const override { return {.view = true}; }
  absl::StatusOr<TensorInfos> Infer(const Operands& /*inputs*/) const override {
    return absl::InternalError("shapes are inferred before the layout pass");
  }
};

// Whether transposing `shape` by `permutation` leaves the bytes as they are.
bool MovesNothing(const Shape& shape, Permutation permutation) {
  std::erase_if(permutation, [&](int64_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(permutation) || ElementCount(shape) == 0;
}

// Orders for a reshape's input and output, end to end, that describe the same bytes and stay close
// to `stored`. The reshape splits or merges runs of axes; each keeps the place of its innermost.
Shape OrdersAcrossReshape(std::span<const Shape> shapes, const Permutation& stored) {
  const Shape& from = shapes[0];
  const Shape& to = shapes[1];
  struct Run {
    int64_t place = -1;
    Permutation from;
    Permutation to;
  };
  const Permutation places = Inverse(stored);
  std::vector<Run> runs(1);  // The first gathers the axes of size 1.
  int64_t from_count = 1;
  int64_t to_count = 1;
  for (size_t i = 0, j = 0; i < from.size() || j < to.size();) {
    if (i < from.size() && from[i] == 1) {
      runs.front().from.push_back(static_cast<int64_t>(i++));
    } else if (j < to.size() && to[j] == 1) {
      runs.front().to.push_back(static_cast<int64_t>(j++));
    } else if (from_count <= to_count) {
      if (from_count == to_count) runs.emplace_back();
      runs.back().place = std::max(runs.back().place, places[i]);
      from_count *= from[i];
      runs.back().from.push_back(static_cast<int64_t>(i++));
    } else {
      to_count *= to[j];
      runs.back().to.push_back(static_cast<int64_t>(j++));
    }
  }
  std::ranges::sort(runs, {}, &Run::place);
  Shape orders;
  for (const Run& run : runs) orders.insert(orders.end(), run.from.begin(), run.from.end());
  for (const Run& run : runs) orders.insert(orders.end(), run.to.begin(), run.to.end());
  return orders;
}

// The index of the largest shape; one that is marked wins a tie.
Shape Largest(std::span<const Shape> shapes, const Shape& marks) {
  const auto merit = [&](size_t i) { return std::pair(ElementCount(shapes[i]), marks[i]); };
  size_t best = 0;
  for (size_t i = 1; i < shapes.size(); ++i) {
    if (merit(i) > merit(best)) best = i;
  }
  return {static_cast<int64_t>(best)};
}

class LayoutAssigner {
 public:
  LayoutAssigner(Graph& graph, bool lazy, Decisions& decisions)
      : graph_(graph), lazy_(lazy), decisions_(decisions) {
    for (size_t id = 0; id < graph.values.size(); ++id) {
      storage_.push_back(
          {static_cast<ValueId>(id), IdentityPermutation(graph.values[id].info.rank())});
    }
  }

  void Run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (const auto* transpose = dynamic_cast<const TransposeOp*>(node.op.get())) {
        AbsorbTranspose(node, *transpose);
      } else if (node.op->traits().view) {
        PlaceView(node);
      } else {
        PlaceNode(std::move(node));
      }
    }
    for (Port& port : graph_.outputs) port.value = Plain(port.value);
    RemoveDeadCode(graph_);
  }

 private:
  // Where a model's value lives: axis i of `value` is its axis order[i].
  struct Storage {
    ValueId value;
    Permutation order;
    // The absorbed transposes, to be named if bytes have to move after all.
    std::vector<std::string> sources;
  };

  ValueId AddValue(TensorInfo info) {
    const ValueId id = graph_.AddValue();
    graph_.values[id].info = std::move(info);
    return id;
  }

  ValueId Emit(OpPtr op, ValueId input, Shape shape, std::vector<std::string> sources = {}) {
    const ValueId output = AddValue({graph_.info(input).type, std::move(shape)});
    graph_.nodes.push_back({std::move(op), {input}, {output}, std::move(sources)});
    return output;
  }

  ValueId Relabel(ValueId id, const Shape& shape) {
    return graph_.info(id).shape == shape ? id : Emit(std::make_shared<RelabelOp>(), id, shape);
  }

  // The value `id` stored in `order`, which may have further leading axes.
  ValueId Stored(ValueId id, const Permutation& order) {
    const auto [entry, is_new] = copies_.try_emplace({id, order});
    if (!is_new) return entry->second;

    const Storage& storage = storage_[id];
    Shape shape = graph_.info(storage.value).shape;
    const int64_t added = std::ssize(order) - std::ssize(shape);
    shape.insert(shape.begin(), added, 1);
    Permutation held = IdentityPermutation(added);
    for (const int64_t axis : storage.order) held.push_back(axis + added);

    const Permutation move = Permute(Inverse(held), order);
    return entry->second = MovesNothing(shape, move) ? Relabel(storage.value, Permute(shape, move))
                                                     : Emit(std::make_shared<TransposeOp>(move),
                                                            Relabel(storage.value, shape),
                                                            Permute(shape, move), storage.sources);
  }

  ValueId Plain(ValueId id) { return Stored(id, IdentityPermutation(graph_.info(id).rank())); }

  bool IsPlain(ValueId id) const { return MovesNothing(graph_.info(id).shape, storage_[id].order); }

  void AbsorbTranspose(const Node& node, const TransposeOp& transpose) {
    const ValueId output = node.outputs[0];
    Storage storage = storage_[node.inputs[0]];
    storage.order = Permute(Inverse(transpose.PermutationFor(storage.order.size())), storage.order);
    storage.sources.insert(storage.sources.end(), node.sources.begin(), node.sources.end());
    storage_[output] = std::move(storage);
    if (!lazy_) storage_[output] = {Plain(output), IdentityPermutation(graph_.info(output).rank())};
  }

  void PlaceView(const Node& node) {
    const ValueId input = node.inputs[0];
    const Shape from = graph_.info(input).shape;
    const Shape to = graph_.info(node.outputs[0]).shape;
    Permutation from_order = IdentityPermutation(from.size());
    Permutation to_order = IdentityPermutation(to.size());
    if (lazy_ && !IsPlain(input)) {
      const Shape both = decisions_.Decide(OrdersAcrossReshape, {from, to}, storage_[input].order);
      from_order.assign(both.begin(), both.begin() + std::ssize(from));
      to_order.assign(both.begin() + std::ssize(from), both.end());
    }
    storage_[node.outputs[0]] = {Relabel(Stored(input, from_order), Permute(to, to_order)),
                                 to_order, storage_[input].sources};
  }

  // The order for the node's data, or none for plain.
  Permutation ChooseOrder(const Node& node, const OpTraits& traits) const {
    const size_t rank = graph_.info(node.outputs[0]).rank();
    if (traits.layout == Layout::kChannelsLast) return ChannelsLast(rank);
    const auto has_rank = [&](ValueId id) { return graph_.info(id).rank() == rank; };
    if (traits.layout == Layout::kPlain || !lazy_ || !std::ranges::all_of(node.outputs, has_rank)) {
      return {};
    }
    // Follow the largest input, so that the least data moves; a reordered one wins a tie.
    std::vector<Permutation> orders;
    std::vector<Shape> shapes;
    Shape is_reordered;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      if (id == kOmitted || !Contains(traits.data_inputs, i)) continue;
      if (graph_.info(id).rank() > rank) return {};
      if (!has_rank(id) || graph_.constant(id) != nullptr) continue;
      orders.push_back(storage_[id].order);
      shapes.push_back(graph_.info(id).shape);
      is_reordered.push_back(std::ranges::is_sorted(orders.back()) ? 0 : 1);
    }
    if (orders.empty()) return {};
    const bool agree = std::ranges::count(orders, orders.front()) == std::ssize(orders);
    const int64_t best = agree ? 0 : decisions_.Decide(Largest, shapes, is_reordered).front();
    return is_reordered[best] != 0 ? orders[best] : Permutation();
  }

  void PlaceNode(Node node) {
    const OpTraits traits = node.op->traits();
    node.order = ChooseOrder(node, traits);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      ValueId& id = node.inputs[i];
      if (id == kOmitted) continue;
      id = !node.order.empty() && Contains(traits.data_inputs, i) ? Stored(id, node.order)
                                                                  : Plain(id);
    }
    for (ValueId& id : node.outputs) {
      if (node.order.empty()) continue;
      const TensorInfo info = graph_.info(id);
      storage_[id] = {AddValue({info.type, Permute(info.shape, node.order)}), node.order};
      id = storage_[id].value;
    }
    graph_.nodes.push_back(std::move(node));
  }

  Graph& graph_;
  bool lazy_;
  Decisions& decisions_;
  std::vector<Storage> storage_;
  std::map<std::pair<ValueId, Permutation>, ValueId> copies_;
};

}  // namespace

void AssignLayouts(Graph& graph, bool lazy, Decisions& decisions) {
  LayoutAssigner(graph, lazy, decisions).Run();
}

}  // namespace octavo
