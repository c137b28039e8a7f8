// The channels-last operators of a session that onnxruntime has saved. Each is the standard one
// between two transposes, which the layout pass absorbs.

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "graph/ops/expansion.h"
#include "graph/ops/transpose.h"

namespace octavo {
namespace {

absl::Status LowerAsStandard(Lowering& lowering, std::string type, bool is_channels_last) {
  const auto transposed = [&](ValueId value, bool to_channels_last) {
    if (!is_channels_last) return value;
    const auto rule = [to_channels_last](size_t rank) {
      if (rank < 3) return IdentityPermutation(rank);
      return to_channels_last ? ChannelsLast(rank) : Inverse(ChannelsLast(rank));
    };
    return lowering.Add(std::make_shared<TransposeOp>(rule), {value});
  };
  std::vector<ValueId> inputs = lowering.call.inputs;
  inputs[0] = transposed(inputs[0], false);
  Expansion nodes(lowering);
  const ValueId result =
      nodes.Add(std::move(type), std::move(inputs), TakeUnreadAttributes(lowering));
  return nodes.Finish({transposed(result, true)});
}

}  // namespace

absl::Status LowerMicrosoftQLinearConv(Lowering& lowering) {
  return LowerAsStandard(lowering, "QLinearConv", lowering.attributes.Flag("channels_last"));
}

absl::Status LowerNhwcMaxPool(Lowering& lowering) {
  return LowerAsStandard(lowering, "MaxPool", true);
}

}  // namespace octavo
