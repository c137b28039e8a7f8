#include "graph/ops/transpose.h"

#include <algorithm>

#include "graph/ops/registry.h"
#include "kernels/cpu/transpose.h"

namespace octavo {

Permutation TransposeOp::PermutationFor(size_t rank) const {
  if (rule_) return rule_(rank);
  if (!permutation_.empty()) return permutation_;
  Permutation reversed = IdentityPermutation(rank);
  std::ranges::reverse(reversed);
  return reversed;
}

absl::StatusOr<TensorInfos> TransposeOp::Infer(const Operands& inputs) const {
  const Operand& input = inputs[0];
  const Permutation permutation = PermutationFor(input.rank());
  if (!IsPermutation(permutation, input.rank())) {
    return Invalid("perm ", FormatShape(permutation), " must name each axis of ",
                   FormatShape(input.shape), " once");
  }
  return TensorInfos{{input.type, Permute(input.shape, permutation)}};
}

absl::StatusOr<Kernel> TransposeOp::Compile(const CompileArgs& args) const {
  const TensorInfo input = args.inputs[0];
  return Kernel{.run =
                    [input, permutation = PermutationFor(input.rank())](const RunArgs& run) {
                      cpu::Transpose(run.input(0), input.shape, permutation,
                                     ElementSize(input.type), run.output());
                      return absl::OkStatus();
                    },
                .implementation = "vector loop"};
}

absl::Status LowerTranspose(Lowering& lowering) {
  return lowering.Emit(std::make_shared<TransposeOp>(lowering.attributes.Ints("perm")));
}

}  // namespace octavo
