// Rewrites a graph whose values all have their info. A pass adds nodes and redirects values; the
// editor drops what nobody reads any more, and puts the nodes back in order when it is destroyed.
//
//   Editor editor(graph);
//   editor.ForEachNode([&](Node& node) {
//     if (Matches(node)) editor.Replace(node.outputs[0], fused_op, {x, y});
//   });
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "graph/graph.h"

namespace octavo {

// Drops the nodes and constants that no output needs, and orders the rest. Needs no infos.
void RemoveDeadCode(Graph& graph);

// For a pass that runs before shapes are known, and so cannot use an Editor. Indexed by value, and
// not kept up to date.
struct ValueLinks {
  explicit ValueLinks(Graph& graph);

  std::vector<Node*> producers;
  // Being a graph output counts as a read.
  std::vector<int> readers;
};

// Node pointers stay valid for the editor's life, even for dropped nodes. Every query accepts
// kOmitted and finds nothing.
class Editor {
 public:
  explicit Editor(Graph& graph);
  ~Editor();
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;

  // Visits each live node, producers first; one added on the way comes next.
  void ForEachNode(absl::FunctionRef<void(Node&)> visit);

  // By value, because adding a value would invalidate a reference.
  TensorInfo info(ValueId id) const { return graph_.info(id); }
  std::optional<Tensor> constant(ValueId id) const;
  // The value of a constant with one element.
  std::optional<float> Scalar(ValueId id) const;

  // Null if there is none, or if `op_name` is given and is not its op's.
  Node* Producer(ValueId id, std::string_view op_name = {}) const;
  // The one node that reads `id`, once, provided that it is not also a graph output.
  Node* SoleConsumer(ValueId id, std::string_view op_name = {}) const;
  // One entry per read.
  std::vector<Node*> Consumers(ValueId id) const;
  bool IsOutput(ValueId id) const;

  ValueId AddConstant(Tensor tensor);
  // Adds a node and returns its first output. CHECKs that the op accepts the inputs.
  ValueId Add(OpPtr op, std::vector<ValueId> inputs);
  // Returns every output, or none if the op refuses the inputs.
  std::vector<ValueId> TryAdd(OpPtr op, std::vector<ValueId> inputs);

  // Makes the readers of `old` read `replacement`, whose producer takes over the sources of the
  // nodes that this leaves unread.
  void Replace(ValueId old, ValueId replacement);
  // The same, but those sources are forgotten, because their work is gone or went elsewhere.
  void Bypass(ValueId old, ValueId replacement) { Redirect(old, replacement); }
  // Like Replace, with a new node. Returns false, and replaces nothing, unless the op accepts the
  // inputs and gives the type and shape of `old`.
  bool Replace(ValueId old, OpPtr op, std::vector<ValueId> inputs);

 private:
  void Link(Node& node);
  // Returns the sources of the nodes that it leaves unread.
  std::vector<std::string> Redirect(ValueId old, ValueId replacement);
  // Drops the producer of `id` if none of its outputs is read, and so on upstream. Returns the
  // sources of the dropped nodes.
  std::vector<std::string> DropUnread(ValueId id);

  Graph& graph_;
  std::deque<Node> nodes_;
  absl::flat_hash_set<const Node*> dropped_;
  std::vector<Node*> producers_;
  std::vector<std::vector<Node*>> consumers_;
};

}  // namespace octavo
