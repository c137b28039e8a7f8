#include "graph/plan/arena_layout.h"

#include <algorithm>
#include <numeric>

#include "kernels/aligned_buffer.h"

namespace octavo {
namespace {

// A value that owns memory, from the step that makes it to the last that reads it or a view of it.
struct Lifetime {
  ValueId value;
  size_t first_step;
  size_t last_step;
  size_t bytes;
  size_t offset = 0;

  bool Overlaps(const Lifetime& other) const {
    return first_step <= other.last_step && other.first_step <= last_step;
  }
};

// Largest first, each into the lowest gap that fits. Returns the total size.
size_t Pack(std::vector<Lifetime>& lifetimes) {
  std::ranges::stable_sort(lifetimes, std::greater(), &Lifetime::bytes);
  std::vector<const Lifetime*> by_offset;
  size_t total = 0;
  for (Lifetime& lifetime : lifetimes) {
    for (const Lifetime* placed : by_offset) {
      if (!placed->Overlaps(lifetime)) continue;
      if (placed->offset >= lifetime.offset + lifetime.bytes) break;
      lifetime.offset = std::max(lifetime.offset, placed->offset + placed->bytes);
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, lifetime.offset, {}, &Lifetime::offset),
                     &lifetime);
    total = std::max(total, lifetime.offset + lifetime.bytes);
  }
  return total;
}

}  // namespace

ArenaLayout LayOutArena(const Graph& graph) {
  std::vector<ValueId> owner(graph.values.size());
  std::iota(owner.begin(), owner.end(), 0);
  std::vector<size_t> last_read(graph.values.size());
  std::vector<Lifetime> lifetimes;
  const auto begin_life = [&](ValueId id, size_t step) {
    const auto bytes = static_cast<int64_t>(graph.info(id).bytes());
    lifetimes.push_back({id, step, step, static_cast<size_t>(RoundUp(bytes, kAlignment))});
  };

  for (const Port& port : graph.inputs) {
    if (graph.constant(port.value) == nullptr) begin_life(port.value, 0);
  }
  for (size_t step = 0; step < graph.nodes.size(); ++step) {
    const Node& node = graph.nodes[step];
    if (node.op->traits().view) {
      owner[node.outputs[0]] = owner[node.inputs[0]];
      continue;
    }
    for (const ValueId id : node.inputs) {
      if (id != kOmitted) last_read[owner[id]] = step;
    }
    for (const ValueId id : node.outputs) begin_life(id, step);
  }
  for (const Port& port : graph.outputs) last_read[owner[port.value]] = graph.nodes.size();
  for (Lifetime& lifetime : lifetimes) {
    lifetime.last_step = std::max(lifetime.last_step, last_read[lifetime.value]);
  }

  ArenaLayout layout{std::vector<Buffer>(graph.values.size()), Pack(lifetimes)};
  for (const Lifetime& lifetime : lifetimes) {
    layout.buffers[lifetime.value] = {.kind = Buffer::Kind::kArena,
                                      .offset = lifetime.offset,
                                      .bytes = graph.info(lifetime.value).bytes()};
  }
  for (size_t id = 0; id < owner.size(); ++id) {
    const Tensor* constant = graph.constant(owner[id]);
    layout.buffers[id] = constant == nullptr ? layout.buffers[owner[id]]
                                             : Buffer{.kind = Buffer::Kind::kConstant,
                                                      .constant = *constant,
                                                      .bytes = constant->bytes()};
  }
  return layout;
}

}  // namespace octavo
