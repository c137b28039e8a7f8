// onnxruntime's forms of Gelu.

#include <string>
#include <utility>

#include "graph/ops/expansion.h"

namespace octavo {
namespace {

absl::Status EmitAfterBias(Lowering& lowering, std::string approximate) {
  Expansion nodes(lowering);
  return nodes.Finish({nodes.Add("Gelu", {nodes.Plus(lowering.input(0), lowering.input(1))},
                                 {{"approximate", std::move(approximate)}})});
}

}  // namespace

absl::Status LowerBiasGelu(Lowering& lowering) { return EmitAfterBias(lowering, "none"); }
absl::Status LowerFastGelu(Lowering& lowering) { return EmitAfterBias(lowering, "tanh"); }

absl::Status LowerQuickGelu(Lowering& lowering) {
  Expansion nodes(lowering);
  return nodes.Finish({nodes.Add("Swish", {lowering.input(0)},
                                 {{"alpha", lowering.attributes.Float("alpha", 1.702F)}})});
}

}  // namespace octavo
