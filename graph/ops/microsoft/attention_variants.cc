#include "graph/ops/microsoft/attention_variants.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/ops/expansion.h"
#include "graph/ops/microsoft/score_offsets.h"
#include "graph/ops/operands.h"
#include "graph/ops/quantized_products.h"
#include "graph/ops/views.h"

namespace octavo {
namespace {

struct AttendedValues {
  // The queries, keys and values.
  std::vector<ValueId> projections;
  ValueId mask = kOmitted;
  ValueId score_bias = kOmitted;
  ValueId past_keys = kOmitted;
  ValueId past_values = kOmitted;
};

// Gives the output, and the keys and values with their past.
absl::StatusOr<std::vector<ValueId>> Attend(Lowering& lowering, Expansion& nodes,
                                            const AttendedValues& given) {
  Attributes& stated = lowering.attributes;
  const int64_t heads = stated.Int("num_heads", 0);
  if (heads <= 0) return Invalid("attribute 'num_heads' is ", heads, " but must be positive");
  AttributeMap attributes = {{"q_num_heads", heads},
                             {"kv_num_heads", heads},
                             {"is_causal", int64_t{stated.Flag("unidirectional")}}};
  if (const float scale = stated.Float("scale", 0); scale != 0) attributes.emplace("scale", scale);

  const float masked = stated.Float("mask_filter_value", -10000);
  std::vector<ValueId> inputs = given.projections;
  ValueId offsets = kOmitted;
  if (given.mask != kOmitted || given.score_bias != kOmitted) {
    offsets = lowering.Add(MakeScoreOffsets(heads, masked),
                           {inputs[0], inputs[1], given.past_keys, given.mask, given.score_bias});
  }
  inputs.insert(inputs.end(), {offsets, given.past_keys, given.past_values});
  return nodes.AddCall({"Attention", std::move(inputs), std::move(attributes), 3});
}

// For the forms whose past and present hold the keys and the values in one tensor.
absl::Status EmitWithJointPast(Lowering& lowering, Expansion& nodes, AttendedValues given,
                               ValueId past) {
  for (const std::string_view name : {"do_rotary", "past_present_share_buffer"}) {
    if (lowering.attributes.Flag(name))
      return Unsupported("attribute '", name, "' is not supported");
  }
  if (past != kOmitted) {
    const auto check = [](const Operands& inputs) -> absl::StatusOr<Shape> {
      const Shape& shape = inputs[0].shape;
      if (shape.size() == 5 && shape[0] == 2) return shape;
      return Invalid("'past' ", FormatShape(shape), " must be [2, batch, head, position, feature]");
    };
    past = lowering.Add(MakeViewOp("CheckShape", check), {past});
    given.past_keys = nodes.At(past, 0);
    given.past_values = nodes.At(past, 1);
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<ValueId> results, Attend(lowering, nodes, given));
  return nodes.Finish({results[0], nodes.Stack({results[1], results[2]}, 0)});
}

// One product makes the queries, keys and values, side by side.
std::vector<ValueId> SplitProjections(Lowering& lowering, Expansion& nodes, ValueId product,
                                      const Shape& sizes) {
  const auto check = [are_equal = sizes.empty()](const Operands& inputs) -> absl::StatusOr<Shape> {
    const Shape& shape = inputs[0].shape;
    if (shape.size() == 3 && (!are_equal || shape[2] % 3 == 0)) return shape;
    return Invalid("the input times the weights is ", FormatShape(shape),
                   " but must be [batch, position, 3 * hidden size]");
  };
  product = lowering.Add(MakeViewOp("CheckShape", check), {product});
  if (sizes.empty()) return nodes.Split(product, 2, 3);
  return nodes.AddCall({"Split", {product, nodes.Ints(sizes)}, {{"axis", int64_t{2}}}, 3});
}

// Cuts MultiHeadAttention's bias into those of the queries, keys and values. Keys and values of
// rank 4 come from a cache and have had theirs, so they get a zero. The other inputs are the size
// of a query and the rank of the keys.
class ProjectionBiasesOp final : public Op {
 public:
  std::string_view name() const override { return "ProjectionBiases"; }
  OpTraits traits() const override { return {.constant_inputs = Inputs(1, 2)}; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(const int64_t size, ReadInt(inputs[1], "size of a query"));
    ABSL_ASSIGN_OR_RETURN(const int64_t rank, ReadInt(inputs[2], "rank of the keys"));
    const Operand& bias = inputs[0];
    if (bias.type != DataType::kFloat32 || bias.rank() != 1 || bias.count() <= 2 * size) {
      return Invalid("'bias' is ", FormatInfo(bias), " but must list ", size,
                     " float32 values for the queries, as many for the keys, and the values'");
    }
    return TensorInfos{{bias.type, {size}},
                       {bias.type, rank == 4 ? Shape{} : Shape{size}},
                       {bias.type, rank == 4 ? Shape{} : Shape{bias.count() - 2 * size}}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    return InfallibleKernel([parts = args.outputs](const RunArgs& run) {
      for (size_t i = 0; i < parts.size(); ++i) {
        if (parts[i].rank() == 0) {
          *run.output<float>(i) = 0;
        } else {
          std::copy_n(run.input<float>(0) + i * parts[0].count(), parts[i].count(),
                      run.output<float>(i));
        }
      }
    });
  }
};

// Input 1 is the shape of the keys. With other counts, engines disagree on what a query may see.
absl::StatusOr<Shape> CheckOneKeyPerQuery(const Operands& inputs) {
  ABSL_ASSIGN_OR_RETURN(const Shape keys, ReadInts(inputs[1], "shape of the keys"));
  const Shape& queries = inputs[0].shape;
  if (queries.size() == 3 && keys.size() >= 3 && queries[1] == keys.rbegin()[1]) return queries;
  return Unsupported("'unidirectional' is not supported for queries ", FormatShape(queries),
                     " and keys ", FormatShape(keys), ": it needs one new key for each query");
}

// A past of a fixed size, of which the first `length` positions are in use.
class PastBuffers {
 public:
  PastBuffers(Lowering& lowering, Expansion& nodes, ValueId length)
      : lowering_(lowering),
        nodes_(nodes),
        length_(nodes.Reshape(nodes.Cast(length, DataType::kInt64), {1})) {}

  // `beams` is optional: for each [batch, beam, position], the beam that holds that position.
  ValueId Used(ValueId buffer, ValueId beams) {
    const ValueId used =
        Head(lowering_.Add(MakeViewOp("CheckShape", CheckLength), {buffer, length_}));
    if (beams == kOmitted) return used;
    const ValueId width = Size(beams, 1);
    const ValueId entries = nodes_.Add("Range", {nodes_.Int(0), Size(buffer, 0), width});
    const ValueId sources = nodes_.Add(
        "Add", {nodes_.Cast(Head(beams), DataType::kInt64), nodes_.Reshape(entries, {-1, 1, 1})});
    const ValueId rows = nodes_.Add("Flatten", {sources}, {{"axis", int64_t{2}}});
    const ValueId spread = nodes_.Add("Unsqueeze", {rows, nodes_.Ints({1, 3})});
    return nodes_.Add("GatherElements",
                      {used, nodes_.Add("Expand", {spread, nodes_.Add("Shape", {used})})});
  }

  // The buffer, with the positions that `present` has after those in use.
  ValueId Updated(ValueId buffer, ValueId present) {
    const ValueId fresh =
        nodes_.Add("Slice", {present, length_, nodes_.Ints({kMaxElements}), nodes_.Ints({2})});
    const ValueId starts = nodes_.Add("Expand", {length_, Size(buffer, 0)});
    return nodes_.Add("TensorScatter", {buffer, fresh, starts});
  }

 private:
  static absl::StatusOr<Shape> CheckLength(const Operands& inputs) {
    ABSL_ASSIGN_OR_RETURN(const int64_t length, ReadInt(inputs[1], "past_sequence_length"));
    const Shape& shape = inputs[0].shape;
    if (shape.size() == 4 && length >= 0 && length <= shape[2]) return shape;
    return Invalid("'past_sequence_length' is ", length, ", which does not fit a past of ",
                   FormatShape(shape));
  }

  ValueId Head(ValueId value) {
    return nodes_.Add("Slice", {value, nodes_.Ints({0}), length_, nodes_.Ints({2})});
  }

  ValueId Size(ValueId value, int64_t axis) {
    return nodes_.Add("Shape", {value}, {{"start", axis}, {"end", axis + 1}});
  }

  Lowering& lowering_;
  Expansion& nodes_;
  ValueId length_;
};

}  // namespace

absl::Status LowerProjectedAttention(Lowering& lowering) {
  // It applies only with do_rotary, and input 6 only with a shared buffer, which are refused.
  lowering.attributes.Ignore("rotary_embedding_dim");
  Expansion nodes(lowering);
  const ValueId product =
      nodes.Plus(nodes.Add("MatMul", {lowering.input(0), lowering.input(1)}), lowering.input(2));
  const Shape sizes = lowering.attributes.Ints("qkv_hidden_sizes");
  return EmitWithJointPast(
      lowering, nodes,
      {SplitProjections(lowering, nodes, product, sizes), lowering.input(3), lowering.input(5)},
      lowering.input(4));
}

absl::Status LowerQAttention(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(const ValueId product,
                        AddRealProduct(lowering, std::nullopt,
                                       {lowering.input(0), lowering.input(3), lowering.input(6)},
                                       {lowering.input(1), lowering.input(4), lowering.input(7)},
                                       kOmitted, lowering.input(2)));
  Expansion nodes(lowering);
  return EmitWithJointPast(lowering, nodes,
                           {SplitProjections(lowering, nodes, product, {}), lowering.input(5)},
                           lowering.input(8));
}

absl::Status LowerMultiHeadAttention(Lowering& lowering) {
  const bool has_buffers = lowering.input(8) != kOmitted && lowering.input(6) != kOmitted;
  if (lowering.input(9) != kOmitted && !has_buffers) {
    return Invalid("'cache_indirection' needs a past and 'past_sequence_length'");
  }
  std::vector<ValueId> projections = {lowering.input(0), lowering.input(1), lowering.input(2)};
  if (projections[1] == kOmitted || projections[2] == kOmitted) {
    return Unsupported("a 'key' or 'value' that is packed into another input is not supported");
  }
  Expansion nodes(lowering);
  const ValueId key_shape = nodes.Add("Shape", {projections[1]});
  if (const ValueId bias = lowering.input(3); bias != kOmitted) {
    const std::vector<ValueId> biases = lowering.graph.AddNode(
        std::make_shared<ProjectionBiasesOp>(),
        {bias, nodes.Add("Shape", {projections[0]}, {{"start", int64_t{-1}}}),
         nodes.Add("Size", {key_shape})},
        lowering.call.source, 3);
    for (size_t i = 0; i < 3; ++i) projections[i] = nodes.Plus(projections[i], biases[i]);
  }
  if (lowering.attributes.Flag("unidirectional")) {
    projections[0] =
        lowering.Add(MakeViewOp("CheckShape", CheckOneKeyPerQuery), {projections[0], key_shape});
  }
  AttendedValues given{std::move(projections), lowering.input(4), lowering.input(5),
                       lowering.input(6), lowering.input(7)};
  std::optional<PastBuffers> buffers;
  if (has_buffers) {
    buffers.emplace(lowering, nodes, lowering.input(8));
    given.past_keys = buffers->Used(given.past_keys, lowering.input(9));
    if (given.past_values == kOmitted) return Invalid("'past_key' needs 'past_value'");
    given.past_values = buffers->Used(given.past_values, lowering.input(9));
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<ValueId> results, Attend(lowering, nodes, given));
  for (size_t i = 1; buffers && i < 3; ++i) {
    results[i] = buffers->Updated(lowering.input(5 + i), results[i]);
  }
  return nodes.Finish(std::move(results));
}

}  // namespace octavo
