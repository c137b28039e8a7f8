// ONNX's Attention.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "graph/ops/expansion.h"
#include "graph/ops/fused_attention.h"
#include "graph/ops/heads.h"
#include "graph/ops/microsoft/attention_variants.h"
#include "graph/ops/registry.h"

namespace octavo {
namespace {

using cpu::ScoreChange;

enum AttentionInput : uint8_t {
  kQueries,
  kKeys,
  kHeadValues,
  kKeyMask,
  kPastKeys,
  kPastValues,
  kKeyCounts
};

// [batch, head, position, feature], which may be stored as [batch, position, head * feature].
struct Heads {
  int64_t batch;
  int64_t heads;
  int64_t positions;
  int64_t features;
  bool packed;

  Shape shape() const {
    return packed ? Shape{batch, positions, heads * features}
                  : Shape{batch, heads, positions, features};
  }

  cpu::MatrixStack layout() const {
    return {.sizes = {1, batch, heads},
            .steps = {0, heads * positions * features, packed ? features : positions * features},
            .row_step = packed ? heads * features : features,
            .column_step = 1};
  }
};

absl::StatusOr<Heads> ReadHeads(std::string_view name, const Operand& operand, int64_t heads) {
  const Shape& x = operand.shape;
  if (operand.type != DataType::kFloat32) {
    return Unsupported("the ", name, " have type ", operand.type,
                       ", but only float32 is supported");
  }
  if (x.size() == 4) return Heads{x[0], x[1], x[2], x[3], false};
  if (x.size() == 3 && heads > 0 && heads <= std::max<int64_t>(x[2], 1) && x[2] % heads == 0) {
    return Heads{x[0], heads, x[1], x[2] / heads, true};
  }
  return Invalid("the ", name, " ", FormatShape(x), " must have rank 4, or rank 3 and divide into ",
                 heads, " heads");
}

struct AttentionAttributes {
  int64_t query_heads = 0;
  int64_t shared_heads = 0;
  std::optional<float> scale;
  float softcap = 0;
  bool causal = false;
  // A mask of one column stands for every key, as in opset 23.
  bool broadcasts_keys = false;
};

// The keys and values include any past. The past keys are an input only for their length. In place
// of the counts of keys comes a second mask.
class AttentionOp final : public Op {
 public:
  explicit AttentionOp(const AttentionAttributes& attributes) : attributes_(attributes) {}

  std::string_view name() const override { return "Attention"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(const Resolved sizes, Resolve(inputs));
    ABSL_RETURN_IF_ERROR(CheckMask(inputs[kKeyMask], sizes));
    ABSL_RETURN_IF_ERROR(CheckMask(inputs[kKeyCounts], sizes));
    return TensorInfos{{DataType::kFloat32, sizes.output.shape()}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    ABSL_ASSIGN_OR_RETURN(const Resolved sizes, Resolve(args.inputs));
    const auto& [queries, keys, values, output] = sizes;
    cpu::AttentionShape shape{.queries = queries.positions,
                              .keys = keys.positions,
                              .key_features = keys.features,
                              .value_features = values.features,
                              .query_layout = queries.layout(),
                              .key_layout = keys.layout(),
                              .value_layout = values.layout(),
                              .output_layout = output.layout(),
                              .zero_rows = cpu::ZeroRows::kMasked};
    const Operand& past = args.inputs[kPastKeys];
    if (attributes_.causal) shape.causal_offset = past.present ? past.shape[2] : 0;

    const auto features = static_cast<float>(std::max<int64_t>(keys.features, 1));
    std::vector<ScoreStep> steps = {{.value = attributes_.scale.value_or(1 / std::sqrt(features))}};
    if (const float cap = attributes_.softcap; cap > 0) {
      steps.insert(steps.end(), {{.value = 1 / cap}, {ScoreChange::kTanh}, {.value = cap}});
    }
    if (const Operand& mask = args.inputs[kKeyMask]; mask.present) {
      steps.push_back({mask.type == DataType::kBool ? ScoreChange::kAddUnless : ScoreChange::kAdd,
                       -std::numeric_limits<float>::infinity(), kKeyMask});
      // Keys past the end of a short mask are masked out.
      if (mask.rank() > 0 && (mask.shape.back() != 1 || !attributes_.broadcasts_keys)) {
        shape.keys = std::min(shape.keys, mask.shape.back());
      }
    }
    if (args.inputs[kKeyCounts].present) {
      steps.push_back(
          {ScoreChange::kAddUnless, -std::numeric_limits<float>::infinity(), kKeyCounts});
    }
    return AttentionKernel(shape, std::array{queries.batch, queries.heads}, steps, args.inputs);
  }

 private:
  struct Resolved {
    Heads queries;
    Heads keys;
    Heads values;
    Heads output;
  };

  absl::StatusOr<Resolved> Resolve(const Operands& inputs) const {
    ABSL_ASSIGN_OR_RETURN(const Heads queries,
                          ReadHeads("queries", inputs[kQueries], attributes_.query_heads));
    ABSL_ASSIGN_OR_RETURN(const Heads keys,
                          ReadHeads("keys", inputs[kKeys], attributes_.shared_heads));
    ABSL_ASSIGN_OR_RETURN(const Heads values,
                          ReadHeads("values", inputs[kHeadValues], attributes_.shared_heads));
    for (const Heads& shared : {keys, values}) {
      if (shared.heads == 0 || queries.heads % shared.heads != 0) {
        return Invalid(queries.heads, " query heads do not divide among ", shared.heads,
                       " key and value heads");
      }
    }
    if (keys.batch != queries.batch || values.batch != queries.batch ||
        keys.features != queries.features || keys.positions != values.positions) {
      return Invalid("queries ", FormatShape(inputs[kQueries].shape), ", keys ",
                     FormatShape(inputs[kKeys].shape), " and values ",
                     FormatShape(inputs[kHeadValues].shape),
                     " must agree on the batch, the size of a key and the number of keys");
    }
    Heads output = queries;
    output.features = values.features;
    ABSL_RETURN_IF_ERROR(
        CheckShape(std::array{output.batch, output.heads, output.positions, output.features}));
    return Resolved{queries, keys, values, output};
  }

  static absl::Status CheckMask(const Operand& mask, const Resolved& sizes) {
    if (!mask.present) return absl::OkStatus();
    if (mask.type != DataType::kBool && mask.type != DataType::kFloat32) {
      return Unsupported("a mask of type ", mask.type, " is not supported");
    }
    const std::array scores = {sizes.queries.batch, sizes.queries.heads, sizes.queries.positions,
                               sizes.keys.positions};
    bool fits = mask.rank() <= scores.size();
    for (size_t axis = 0; fits && axis < mask.rank(); ++axis) {
      const int64_t size = mask.shape[mask.rank() - 1 - axis];
      const int64_t wanted = scores[scores.size() - 1 - axis];
      fits = size == 1 || size == wanted || (axis == 0 && size < wanted);
    }
    if (fits) return absl::OkStatus();
    return Invalid("a mask of shape ", FormatShape(mask.shape), " does not fit scores of shape ",
                   FormatShape(scores));
  }

  AttentionAttributes attributes_;
};

// The keys or values of the past and of this step, as [batch, head, position, feature].
absl::StatusOr<ValueId> WithPast(Lowering& lowering, AttentionInput past, AttentionInput input,
                                 int64_t heads) {
  const ValueId unpacked = UnpackHeads(lowering, lowering.input(input), heads);
  if (lowering.input(past) == kOmitted) return unpacked;
  return lowering.Add("Concat", {lowering.input(past), unpacked}, {{"axis", int64_t{2}}});
}

// The keys of a cache that each query may see. The queries are the last tokens before the padding.
ValueId MaskFromCounts(Lowering& lowering, Expansion& nodes, bool causal) {
  const auto length = [&](AttentionInput input) {
    return nodes.At(nodes.Add("Shape", {lowering.input(input)}), -2);
  };
  ValueId ends = nodes.Reshape(lowering.input(kKeyCounts), {-1, 1, 1, 1});
  if (causal) {
    const ValueId later_queries = nodes.Add(
        "Range",
        {nodes.Add("Sub", {length(kQueries), nodes.Int(1)}), nodes.Int(-1), nodes.Int(-1)});
    ends = nodes.Add("Sub", {ends, nodes.Reshape(later_queries, {-1, 1})});
  }
  return nodes.Add("Less", {nodes.Add("Range", {nodes.Int(0), length(kKeys), nodes.Int(1)}), ends});
}

}  // namespace

absl::Status LowerAttention(Lowering& lowering) {
  if (lowering.call.domain == kMicrosoftDomain) return LowerProjectedAttention(lowering);
  const bool has_past = lowering.input(kPastKeys) != kOmitted;
  const bool has_counts = lowering.input(kKeyCounts) != kOmitted;
  if (has_past && has_counts) return Invalid("'nonpad_kv_seqlen' may not be given with a past");
  if (has_past != (lowering.input(kPastValues) != kOmitted)) {
    return Invalid("'past_key' and 'past_value' must be given together");
  }
  Attributes& stated = lowering.attributes;
  // It selects the fourth output, which is refused.
  stated.Ignore("qk_matmul_output_mode");
  if (stated.Int("softmax_precision", 1) != 1) {
    return Unsupported("a 'softmax_precision' other than float32 is not supported");
  }
  const AttentionAttributes attributes{.query_heads = stated.Int("q_num_heads", 0),
                                       .shared_heads = stated.Int("kv_num_heads", 0),
                                       .scale = stated.Find<float>("scale"),
                                       .softcap = stated.Float("softcap", 0),
                                       .causal = stated.Flag("is_causal") && !has_counts,
                                       .broadcasts_keys = lowering.opset() < 24};
  ABSL_ASSIGN_OR_RETURN(const ValueId keys,
                        WithPast(lowering, kPastKeys, kKeys, attributes.shared_heads));
  ABSL_ASSIGN_OR_RETURN(const ValueId values,
                        WithPast(lowering, kPastValues, kHeadValues, attributes.shared_heads));
  Expansion nodes(lowering);
  const ValueId seen =
      has_counts ? MaskFromCounts(lowering, nodes, stated.Flag("is_causal")) : kOmitted;
  const ValueId result =
      lowering.Add(std::make_shared<AttentionOp>(attributes),
                   {lowering.input(kQueries), has_past ? keys : lowering.input(kKeys),
                    has_past ? values : lowering.input(kHeadValues), lowering.input(kKeyMask),
                    lowering.input(kPastKeys), kOmitted, seen});
  return nodes.Finish({result, keys, values});
}

}  // namespace octavo
