#include "graph/onnx/node_order.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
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

// A node's inputs, and the names that its subgraphs read and do not define.
std::vector<std::string_view> NamesRead(const onnx::NodeProto& node) {
  std::vector<std::string_view> names(node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (!attribute.has_g()) continue;
    const onnx::GraphProto& body = attribute.g();
    absl::flat_hash_set<std::string_view> seen;
    for (const auto& input : body.input()) seen.insert(input.name());
    for (const auto& tensor : body.initializer()) seen.insert(tensor.name());
    for (const auto& inner : body.node()) seen.insert(inner.output().begin(), inner.output().end());
    const auto read = [&](std::string_view name) {
      if (seen.insert(name).second) names.push_back(name);
    };
    for (const auto& inner : body.node()) std::ranges::for_each(NamesRead(inner), read);
    for (const auto& output : body.output()) read(output.name());
  }
  return names;
}

// Walks back from the outputs.
std::vector<Dependencies> FindDependencies(const Nodes& protos,
                                           std::span<const std::string_view> outputs,
                                           const Writers& writers) {
  std::vector<Dependencies> nodes(protos.size());
  std::vector<int> pending;
  const auto need = [&](int index) {
    if (!std::exchange(nodes[index].needed, true)) pending.push_back(index);
  };
  for (const std::string_view output : outputs) {
    if (const auto writer = writers.find(output); writer != writers.end()) need(writer->second);
  }
  while (!pending.empty()) {
    const int reader = pending.back();
    pending.pop_back();
    for (const std::string_view name : NamesRead(protos[reader])) {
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

absl::StatusOr<std::vector<int>> OrderNodes(const Nodes& protos,
                                            std::span<const std::string_view> outputs) {
  Writers writers;
  for (int index = 0; index < protos.size(); ++index) {
    for (const std::string& name : protos[index].output()) {
      if (!name.empty() && !writers.emplace(name, index).second) {
        return Invalid(Label("tensor", name), " is written twice");
      }
    }
  }

  std::vector<Dependencies> nodes = FindDependencies(protos, outputs, writers);
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int index = 0; index < protos.size(); ++index) {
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

  for (int index = 0; index < protos.size(); ++index) {
    if (nodes[index].waiting_for > 0) {
      return Invalid(Label("tensor", protos[index].output(0)), " depends on a cycle of nodes");
    }
  }
  return order;
}

}  // namespace octavo::onnx_import
