// onnxruntime's GroupQueryAttention, as ONNX's Attention over a cache that it first extends.

#include <string_view>
#include <utility>
#include <vector>

#include "graph/ops/expansion.h"
#include "graph/ops/microsoft/key_cache.h"
#include "graph/ops/microsoft/rotation.h"
#include "graph/ops/views.h"

namespace octavo {
namespace {

enum GroupInput : uint8_t {
  kGroupPast = 3,
  kGroupLastKeys = 5,
  kGroupTotal,
  kGroupCosines,
  kGroupSines,
  kGroupPositions,
  kGroupBias,
  kGroupSinks,
  kGroupKeyScale,
  kGroupValueScale,
  kGroupNormWeights,
  kGroupQueryLengths = 16,
};

absl::Status RefuseOtherCaches(Lowering& lowering) {
  Attributes& attributes = lowering.attributes;
  attributes.Ignore("kv_cache_bit_width");
  if (attributes.String("k_quant_type", "NONE") != "NONE" ||
      attributes.String("v_quant_type", "NONE") != "NONE" ||
      lowering.input(kGroupKeyScale) != kOmitted || lowering.input(kGroupValueScale) != kOmitted) {
    return Unsupported("a quantized cache is not supported");
  }
  for (const std::string_view name : {"sliding_window_cache", "qk_output"}) {
    if (attributes.Flag(name)) return Unsupported("attribute '", name, "' is not supported");
  }
  if (lowering.input(kGroupQueryLengths) == kOmitted) return absl::OkStatus();
  return Unsupported("the input 'query_seqlens' is not supported");
}

// The queries, keys and values as [batch, head, position, feature].
std::vector<ValueId> SplitIntoHeads(Lowering& lowering, Expansion& nodes, int64_t heads,
                                    int64_t shared) {
  const auto unpack = [&](size_t input, int64_t count) {
    const auto split = [count](const Operands& inputs) -> absl::StatusOr<Shape> {
      const Shape& x = inputs[0].shape;
      if (x.size() == 3 && x[2] % count == 0) return Shape{x[0], x[1], count, x[2] / count};
      return Invalid("shape ", FormatShape(x), " must have rank 3 and divide into ", count,
                     " heads");
    };
    return nodes.Transpose(lowering.Add(MakeViewOp("SplitAxes", split), {lowering.input(input)}),
                           {0, 2, 1, 3});
  };
  if (lowering.input(1) != kOmitted)
    return {unpack(0, heads), unpack(1, shared), unpack(2, shared)};
  return nodes.AddCall({"Split",
                        {unpack(0, heads + 2 * shared), nodes.Ints({heads, shared, shared})},
                        {{"axis", int64_t{1}}},
                        3});
}

void NormalizeHeads(Lowering& lowering, Expansion& nodes, std::vector<ValueId>& heads) {
  const float either = lowering.attributes.Float("qk_norm_epsilon", 1e-6F);
  for (const size_t i : {0, 1}) {
    const float epsilon =
        lowering.attributes.Float(i == 0 ? "q_norm_epsilon" : "k_norm_epsilon", either);
    if (const ValueId weights = lowering.input(kGroupNormWeights + i); weights != kOmitted) {
      heads[i] = nodes.Add("RMSNormalization", {heads[i], weights}, {{"epsilon", epsilon}});
    }
  }
}

}  // namespace

absl::Status LowerGroupQueryAttention(Lowering& lowering) {
  ABSL_RETURN_IF_ERROR(RefuseOtherCaches(lowering));
  Attributes& stated = lowering.attributes;
  const int64_t query_heads = stated.Int("num_heads", 0);
  const int64_t shared_heads = stated.Int("kv_num_heads", 0);
  if (shared_heads <= 0 || query_heads < shared_heads || query_heads > kMaxElements) {
    return Invalid("attributes 'num_heads' and 'kv_num_heads' are ", query_heads, " and ",
                   shared_heads, " but must be positive, and the first a multiple of the second");
  }
  if (lowering.input(kGroupLastKeys) == kOmitted || lowering.input(kGroupTotal) == kOmitted ||
      (lowering.input(1) == kOmitted) != (lowering.input(2) == kOmitted)) {
    return Invalid(
        "needs 'seqlens_k', 'total_sequence_length', and both or neither of 'key' and "
        "'value'");
  }
  const auto add_step = [&](OpPtr op, std::vector<ValueId> inputs) {
    inputs.insert(inputs.begin(), {lowering.input(kGroupLastKeys), lowering.input(kGroupTotal)});
    return lowering.Add(std::move(op), std::move(inputs));
  };

  Expansion nodes(lowering);
  std::vector<ValueId> heads = SplitIntoHeads(lowering, nodes, query_heads, shared_heads);
  NormalizeHeads(lowering, nodes, heads);
  const OpPtr rotation = MakeRotation(0, stated.Flag("rotary_interleaved"));
  if (stated.Flag("do_rotary")) {
    const ValueId positions =
        add_step(MakeCachePositions(), {heads[0], lowering.input(kGroupPositions)});
    for (const size_t i : {0, 1}) {
      heads[i] = lowering.Add(rotation, {heads[i], positions, lowering.input(kGroupCosines),
                                         lowering.input(kGroupSines)});
    }
  }
  const ValueId keys = add_step(MakeCacheAppend(), {heads[1], lowering.input(kGroupPast)});
  const ValueId values = add_step(MakeCacheAppend(), {heads[2], lowering.input(kGroupPast + 1)});

  const CacheView view{
      .causal = stated.Flag("causal", true),
      .window = stated.Int("local_window_size", -1),
      .has_sink = stated.Int("smooth_softmax", 0) == 1 || lowering.input(kGroupSinks) != kOmitted};
  const ValueId mask = add_step(
      MakeCacheMask(view), {heads[0], lowering.input(kGroupBias), lowering.input(kGroupSinks)});
  // The sink's key and value are zeros, so its score is the mask's and it adds nothing.
  const auto with_sink = [&](ValueId cache) {
    return view.has_sink ? nodes.Add("Pad", {cache, nodes.Ints({0, 0, 1, 0, 0, 0, 0, 0})}) : cache;
  };
  AttributeMap attributes = {{"softcap", stated.Float("softcap", 0)}};
  if (const float scale = stated.Float("scale", 0); scale != 0) attributes.emplace("scale", scale);
  const ValueId result = nodes.Add(
      "Attention", {heads[0], with_sink(keys), with_sink(values), mask}, std::move(attributes));
  const auto merge = [](const Operands& inputs) {
    const Shape& x = inputs[0].shape;
    return Shape{x[0], x[1], x[2] * x[3]};
  };
  return nodes.Finish(
      {lowering.Add(MakeViewOp("MergeAxes", merge), {nodes.Transpose(result, {0, 2, 1, 3})}), keys,
       values});
}

}  // namespace octavo
