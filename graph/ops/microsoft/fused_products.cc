// onnxruntime's float products with a transposition, factor or activation. The passes fuse the
// parts again, as they do for a plain model.

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graph/ops/expansion.h"
#include "graph/ops/transpose.h"

namespace octavo {
namespace {

// `side` is "A" or "B".
ValueId TransposedAsStated(Lowering& lowering, ValueId value, std::string_view side) {
  const bool rows_lead = lowering.attributes.Flag(absl::StrCat("transBatch", side));
  const bool swaps = lowering.attributes.Flag(absl::StrCat("trans", side));
  if (!rows_lead && !swaps) return value;
  const auto rule = [rows_lead, swaps](size_t rank) {
    Permutation order = IdentityPermutation(rank);
    if (rank < 2) return order;
    if (rows_lead) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (swaps) std::swap(order[rank - 2], order[rank - 1]);
    return order;
  };
  return lowering.Add(std::make_shared<TransposeOp>(rule), {value});
}

// Empty for none.
absl::StatusOr<std::string> ReadFusedActivation(Attributes& stated) {
  constexpr auto kKnown = std::to_array<std::string_view>(
      {"", "Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Selu", "Sigmoid",
       "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});
  std::string name = stated.String("activation", "");
  if (std::ranges::find(kKnown, name) != kKnown.end()) return name;
  return Unsupported("an 'activation' of '", name, "' is not supported");
}

}  // namespace

absl::Status LowerFusedMatMul(Lowering& lowering) {
  Expansion nodes(lowering);
  const ValueId product =
      nodes.Add("MatMul", {TransposedAsStated(lowering, lowering.input(0), "A"),
                           TransposedAsStated(lowering, lowering.input(1), "B")});
  return nodes.Finish({nodes.Times(product, lowering.attributes.Float("alpha", 1))});
}

absl::Status LowerFusedGemm(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(const std::string activation, ReadFusedActivation(lowering.attributes));
  AttributeMap parameters;
  for (const std::string_view name : {"alpha", "beta", "gamma"}) {
    if (activation.empty()) break;
    if (const auto value = lowering.attributes.Find<float>(absl::StrCat("activation_", name))) {
      parameters.emplace(name, *value);
    }
  }
  Expansion nodes(lowering);
  const ValueId product = nodes.Add("Gemm", lowering.call.inputs, TakeUnreadAttributes(lowering));
  return nodes.Finish(
      {activation.empty() ? product : nodes.Add(activation, {product}, std::move(parameters))});
}

absl::Status LowerFusedConv(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(const std::string activation, ReadFusedActivation(lowering.attributes));
  const std::vector<float> values =
      lowering.attributes.Find<std::vector<float>>("activation_params")
          .value_or(std::vector<float>());
  const bool clips = activation == "Clip";
  const size_t wanted = clips || activation == "HardSigmoid" ? 2
                        : activation == "LeakyRelu"          ? 1
                                                             : 0;
  if (values.size() != wanted) {
    return Invalid("'activation_params' has ", values.size(), " values, but an 'activation' of '",
                   activation, "' takes ", wanted);
  }
  Expansion nodes(lowering);
  const ValueId product =
      nodes.Add("Conv", {lowering.input(0), lowering.input(1), lowering.input(2)},
                TakeUnreadAttributes(lowering));
  const ValueId sum = nodes.Plus(product, lowering.input(3));
  if (activation.empty()) return nodes.Finish({sum});
  if (clips) {
    return nodes.Finish({nodes.Add("Clip", {sum, nodes.Float(values[0]), nodes.Float(values[1])})});
  }
  AttributeMap parameters;
  for (size_t i = 0; i < wanted; ++i) parameters.emplace(i == 0 ? "alpha" : "beta", values[i]);
  return nodes.Finish({nodes.Add(activation, {sum}, std::move(parameters))});
}

}  // namespace octavo
