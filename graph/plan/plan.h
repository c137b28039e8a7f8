// A graph compiled for one request's input shapes: steps, and where each tensor lives. Immutable,
// and shared by workers. It serves a batch of any size, because a batch only stacks each tensor.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "graph/op.h"

namespace octavo {

struct Buffer {
  enum class Kind : uint8_t { kOmitted, kConstant, kArena };

  Kind kind = Kind::kOmitted;
  Tensor constant;
  // In a batch of n, request r has its bytes at offset * n + r * bytes.
  size_t offset = 0;
  size_t bytes = 0;
};

struct Step {
  Kernel kernel;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;

  // For errors and `octavo explain`; see Node.
  std::string op;
  std::vector<std::string> sources;
  std::string note;
  TensorInfos input_infos;
  TensorInfos output_infos;
};

struct Plan {
  std::vector<Step> steps;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  TensorInfos output_infos;
  // Per request.
  size_t arena_bytes = 0;
  size_t scratch_bytes = 0;
  // The largest batch that is worth its memory and fits the limit. The executor splits larger ones.
  int64_t max_requests = 1;
  // Whether any step serves a batch in one call. If none does, batching saves no work.
  bool merges_requests = false;
  // Keeps entries of the WeightCache alive.
  std::vector<std::shared_ptr<const void>> shared_constants;
};

}  // namespace octavo
