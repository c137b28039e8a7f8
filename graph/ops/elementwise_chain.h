// Several elementwise operators as one step. Each runs its own kernel, on one block of the result
// at a time, so the bytes are those of separate steps and what lies between them stays in the
// cache.
#pragma once

#include <vector>

#include "graph/op.h"

namespace octavo {

struct ElementwiseChain {
  struct Source {
    enum Kind : uint8_t { kNone, kInput, kMember };

    Kind kind = kNone;
    size_t index = 0;
  };
  struct Member {
    OpPtr op;
    std::vector<Source> sources;
    DataType type;
  };

  // Each reads only earlier ones, and has one result with the shape of the last one's.
  std::vector<Member> members;
  // The other inputs have one element.
  InputSet data_inputs = 0;
};

class ElementwiseChainOp final : public Op {
 public:
  explicit ElementwiseChainOp(ElementwiseChain chain);

  const ElementwiseChain& chain() const { return chain_; }

  std::string_view name() const override { return "Elementwise"; }
  OpTraits traits() const override {
    return {.data_inputs = chain_.data_inputs, .layout = Layout::kAny};
  }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  ElementwiseChain chain_;
  // For each member but the last, the buffer that takes its block.
  std::vector<int> buffers_;
};

}  // namespace octavo
