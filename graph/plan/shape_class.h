// A stage rewritten, fused and laid out once, for every request whose shapes are like a sample's;
// graph/passes/decisions.h says how alike. Whichever sample a class came from, a request of it gets
// the steps, and so the bytes, that it would have got as the sample. Immutable and thread-safe.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "graph/plan/arena_layout.h"
#include "graph/plan/plan.h"
#include "graph/plan/program_options.h"
#include "graph/plan/size_rules.h"
#include "graph/weight_cache.h"

namespace octavo {

class ShapeClass : public std::enable_shared_from_this<ShapeClass> {
 public:
  struct Context {
    const ProgramOptions& options;
    WeightCache& weights;
  };

  // Gives the sample's own plan, which holds the class. See FindSteadyValues for `steady`.
  static absl::StatusOr<Plan> Compile(Graph graph, std::span<const Tensor> sample,
                                      const std::vector<bool>& steady, const Context& context);

  // Empty if the request is of another class. Fails if it is past a limit.
  std::optional<absl::StatusOr<Plan>> Bind(std::span<const Tensor> inputs) const;

  // The kernels may only suit the KernelThreads() that they were made for.
  int threads() const { return threads_; }
  // An estimate, without the constants that it shares.
  size_t bytes() const { return bytes_; }

 private:
  // What makes the kernel of one step.
  struct Maker {
    StepForm form;
    OpPtr op;
    Permutation order;
    // For each input, what Operand::constant points at: a constant, or else an index into
    // Plan::bound.
    std::vector<const Tensor*> constants;
    std::vector<int> bound;
  };

  // Where a buffer's bytes come from: a constant, an index into Plan::bound, or else the arena.
  struct Source {
    std::optional<Tensor> constant;
    int bound = Slot::kNone;
    int info = Slot::kNone;
    Lifetime lifetime;

    bool is_in_arena() const { return !constant && bound == Slot::kNone; }
  };

  using Memos = std::vector<std::shared_ptr<const void>>;

  ShapeClass(const Graph& specialized, const Context& context);

  void Flatten(Graph& graph);
  // The sample's call fills `new_memos`; later ones read `memos_`.
  absl::StatusOr<Plan> MakePlan(Binding binding, Memos* new_memos) const;
  void PlaceBuffers(Plan& plan) const;
  absl::Status MakeKernels(Plan& plan, Memos* new_memos) const;

  const Context context_;
  const int threads_;
  SizeRules rules_;
  std::vector<Maker> makers_;
  Memos memos_;
  std::vector<Source> sources_;
  std::vector<Slot> inputs_;
  std::vector<Slot> outputs_;
  // Empty for an output that only a later stage reads.
  std::vector<std::string> output_names_;
  // Keeps entries of the WeightCache alive.
  std::vector<std::shared_ptr<const void>> shared_constants_;
  size_t bytes_ = 0;
};

// Fails if the named outputs, which are those of a reply, are past the limit together.
absl::Status CheckOutputSize(std::span<const std::string> names, const TensorInfos& infos,
                             size_t limit);

absl::Status CheckWorkingMemory(size_t bytes, size_t limit, std::string_view user);

}  // namespace octavo
