// A model, or the body of a branch or loop, as it runs: stages, and the dynamic operators between
// them. Most models are one stage. Immutable, apart from what the stages keep.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/dynamic_op.h"
#include "graph/graph.h"
#include "graph/plan/stage.h"

namespace octavo {

// Parts hand their results on through numbered variables.
struct Routine {
  struct Read {
    // kOmitted for an omitted input.
    int variable;
    // Nothing reads it afterwards, so it may be moved from.
    bool is_last = false;
  };

  struct Part {
    std::vector<Read> inputs;
    // kOmitted for a result that nothing reads.
    std::vector<int> outputs;
    // One of the two is set.
    std::unique_ptr<const Stage> stage;
    std::shared_ptr<const DynamicOp> op;
    std::vector<Routine> bodies;
    std::string label;
  };

  // Folds constants, and inlines the branches that shapes decide.
  static absl::StatusOr<Routine> Build(Graph graph, const ShapeClass::Context& context);

  // Null unless one stage takes all the inputs and gives all the outputs, in order.
  const Stage* only_stage() const { return is_one_stage ? parts.front().stage.get() : nullptr; }
  size_t cached_bytes() const;

  std::vector<int> inputs;
  std::vector<Read> outputs;
  std::vector<std::pair<int, Tensor>> constants;
  std::vector<Part> parts;
  int variable_count = 0;
  bool is_one_stage = false;
  // Of the constants as given, those of bodies included.
  size_t constant_bytes = 0;
};

}  // namespace octavo
