// Shape inference and evaluation of single nodes, before any request.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"

namespace octavo {

// Sets the info of the node's outputs, adding any that the model does not name. Errors name the
// node.
absl::Status InferNode(Graph& graph, Node& node);

// While it lives, the evaluations of its thread fail once `stop` says so. Folding runs deep inside
// the passes, and a few bytes of constants can ask for hours of it.
class EvaluationScope {
 public:
  explicit EvaluationScope(const Stop* stop);
  EvaluationScope(const EvaluationScope&) = delete;
  EvaluationScope& operator=(const EvaluationScope&) = delete;
  ~EvaluationScope();

  static absl::Status CheckStop();

 private:
  const Stop* outer_;
};

// Runs an op whose present inputs are all constant, or which reads only shapes.
absl::StatusOr<std::vector<Tensor>> Evaluate(const Op& op, const Operands& inputs,
                                             const TensorInfos& outputs,
                                             const Permutation& order = {});

// The same for an op that has not been through Infer yet.
absl::StatusOr<std::vector<Tensor>> Evaluate(const Op& op, const Operands& inputs);

TensorInfos InfosOf(const Graph& graph, const std::vector<ValueId>& ids);

size_t TotalBytes(const TensorInfos& infos);

}  // namespace octavo
