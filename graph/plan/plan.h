// A stage bound to one request's shapes: a kernel for each step, and where each tensor lives.
// Immutable, and shared by workers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/op.h"

namespace octavo {

class ShapeClass;

// A value of a rewritten graph. Views share the buffer of what they view.
struct Slot {
  static constexpr int kNone = -1;

  // Indices into Plan::infos and Plan::buffers. An omitted input has neither.
  int info = kNone;
  int buffer = kNone;
};

// What is the same of a step for all the shapes of its class.
struct StepForm {
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  // For errors and `octavo explain`; see Node.
  std::string op;
  std::vector<std::string> sources;
  std::string note;

  std::string_view label() const { return sources.empty() ? op : sources.front(); }
};

struct Step {
  const StepForm* form;
  Kernel kernel;
};

struct Buffer {
  // Null for a buffer in the request's arena.
  const std::byte* known = nullptr;
  size_t offset = 0;
};

struct Plan {
  // Owns the forms, the constants, and `inputs` and `outputs`.
  std::shared_ptr<const ShapeClass> shape_class;
  std::vector<Step> steps;
  std::span<const Slot> inputs;
  std::span<const Slot> outputs;
  TensorInfos infos;
  TensorInfos output_infos;
  std::vector<Buffer> buffers;
  // Computed from the shapes.
  std::vector<Tensor> bound;

  size_t arena_bytes = 0;
  size_t scratch_bytes = 0;
  // The steps that serve a batch in one call. If there are none, batching saves no work.
  size_t merging_steps = 0;
  // A batch saves reading the weights again, but once its arenas pass this it pushes its own
  // tensors out of the last-level cache.
  size_t useful_batch_bytes = 0;
};

}  // namespace octavo
