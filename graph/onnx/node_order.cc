#include "graph/onnx/node_order.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "graph/onnx/problems.h"
#include "kernels/errors.h"

namespace octavo::onnx_import {
namespace {

struct Dependencies {
  bool needed = false;
  int waiting_for = 0;
  std::vector<int> readers;
};

using Writers = absl::flat_hash_map<std::string_view, int>;

// Walks back from the outputs.
std::vector<Dependencies> FindDependencies(const onnx::GraphProto& graph, const Writers& writers) {
  std::vector<Dependencies> nodes(graph.node_size());
  std::vector<int> pending;
  const auto need = [&](int index) {
    if (!std::exchange(nodes[index].needed, true)) pending.push_back(index);
  };
  for (const onnx::ValueInfoProto& output : graph.output()) {
    if (const auto writer = writers.find(output.name()); writer != writers.end())
      need(writer->second);
  }
  while (!pending.empty()) {
    const int reader = pending.back();
    pending.pop_back();
    for (const std::string& name : graph.node(reader).input()) {
      const auto writer = writers.find(name);
      if (writer == writers.end()) continue;
      need(writer->second);
      nodes[writer->second].readers.push_back(reader);
      ++nodes[reader].waiting_for;
    }
  }
  return nodes;
}

}  // namespace

absl::StatusOr<std::vector<int>> OrderNodes(const onnx::GraphProto& graph) {
  Writers writers;
  for (int index = 0; index < graph.node_size(); ++index) {
    for (const std::string& name : graph.node(index).output()) {
      if (!name.empty() && !writers.emplace(name, index).second) {
        return Invalid(Label("tensor", name), " is written twice");
      }
    }
  }

  std::vector<Dependencies> nodes = FindDependencies(graph, writers);
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int index = 0; index < graph.node_size(); ++index) {
    if (nodes[index].needed && nodes[index].waiting_for == 0) ready.push(index);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const int reader : nodes[order.back()].readers) {
      if (--nodes[reader].waiting_for == 0) ready.push(reader);
    }
  }

  for (int index = 0; index < graph.node_size(); ++index) {
    if (nodes[index].waiting_for > 0) {
      return Invalid(Label("tensor", graph.node(index).output(0)), " depends on a cycle of nodes");
    }
  }
  return order;
}

}  // namespace octavo::onnx_import
