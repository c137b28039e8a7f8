// ONNX's Transpose. The layout pass absorbs each one, and adds its own where bytes must move.
#pragma once

#include <functional>
#include <utility>

#include "graph/op.h"

namespace octavo {

class TransposeOp final : public Op {
 public:
  // An empty permutation reverses the axes.
  explicit TransposeOp(Permutation permutation) : permutation_(std::move(permutation)) {}
  // For a lowering, which knows no ranks. The rule gives the permutation for any.
  explicit TransposeOp(std::function<Permutation(size_t)> rule) : rule_(std::move(rule)) {}

  Permutation PermutationFor(size_t rank) const;

  std::string_view name() const override { return "Transpose"; }
  OpTraits traits() const override { return {.selects_elements = true}; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  Permutation permutation_;
  std::function<Permutation(size_t)> rule_;
};

}  // namespace octavo
