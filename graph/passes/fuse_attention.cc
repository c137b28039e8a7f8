#include "graph/passes/fuse_attention.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "graph/ops/fused_attention.h"
#include "graph/ops/softmax.h"
#include "graph/ops/transpose.h"
#include "graph/passes/editor.h"
#include "graph/passes/quantized_value.h"

namespace octavo {
namespace {

using cpu::ScoreChange;

// Far more nodes than any exporter puts between two of the pattern's fixed points.
constexpr size_t kMaxAttentionChain = 16;

Shape LeadingAxes(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

bool HaveSameMatrices(const Shape& a, const Shape& b) {
  return a.size() >= 2 && b.size() >= 2 &&
         std::ranges::equal(std::span(a).last(2), std::span(b).last(2));
}

// Whether broadcasting the matrices of `from` to `to` only repeats each in a run.
bool RepeatsInRuns(const Shape& from, const Shape& to) {
  Shape stack = LeadingAxes(from);
  stack.insert(stack.begin(), to.size() - from.size(), 1);
  return std::all_of(std::ranges::mismatch(stack, to).in1, stack.end(),
                     [](int64_t size) { return size == 1; });
}

cpu::StepRounding AsRounding(const RoundedValue& rounded) {
  return {rounded.step, rounded.steps.min, rounded.steps.max};
}

// Without its leading axes of size 1.
Shape Trimmed(const Shape& stack) {
  return {std::ranges::find_if(stack, [](int64_t size) { return size != 1; }), stack.end()};
}

// A step with the value that it reads, and the stack of the scores at that point.
struct FoundStep {
  ScoreStep step;
  ValueId operand = kOmitted;
  Shape stack;
};

// A step, and the value that it changes.
using AppliedStep = std::pair<ValueId, FoundStep>;

// A value that holds an operand's matrices in their order, once `order` is applied to its axes and
// its elements are scaled.
struct HeadSource {
  ValueId value;
  Permutation order;
  std::vector<FoundStep> scales;
};

class AttentionMatcher {
 public:
  explicit AttentionMatcher(Editor& editor) : editor_(editor) {}

  void Fuse(const Node& softmax) {
    const Node* scoring = FindScoring(BeforeAnyFlattening(softmax.input(0)), kMaxAttentionChain);
    const Node* mixing = scoring != nullptr ? FindMixing(softmax.outputs[0]) : nullptr;
    if (mixing == nullptr || !IsStackedProduct(*scoring) || !IsStackedProduct(*mixing) ||
        !HaveSameMatrices(ShapeOf(scoring->outputs[0]), ShapeOf(mixing->input(0)))) {
      return;
    }
    const auto [query_id, key_id, value_id] = TakeBytes(*scoring, *mixing);
    const HeadSource keys = FindSources(key_id, Role::kKeys).back();
    const HeadSource values = FindSources(value_id, Role::kValues).back();
    std::vector<HeadSource> queries = FindSources(query_id, Role::kQueries);
    while (!queries.empty() && !Replace(queries.back(), keys, values, mixing->outputs[0])) {
      queries.pop_back();
    }
  }

 private:
  enum class Role : uint8_t { kQueries, kKeys, kValues };

  Shape ShapeOf(ValueId id) const { return editor_.info(id).shape; }

  // A reshape that changes only how the rows are stacked.
  bool KeepsRows(const Node* node) const {
    if (node == nullptr || !node->op->traits().view) return false;
    const Shape from = ShapeOf(node->input(0));
    const Shape to = ShapeOf(node->outputs[0]);
    return !from.empty() && !to.empty() && from.back() == to.back();
  }

  // Before opset 13, a Softmax took all its rows as one matrix.
  ValueId BeforeAnyFlattening(ValueId scores) const {
    const Node* node = editor_.Producer(scores);
    return KeepsRows(node) && editor_.SoleConsumer(scores) != nullptr ? node->input(0) : scores;
  }

  // The queries, keys and values: as bytes, wherever a product can run on those.
  std::array<ValueId, 3> TakeBytes(const Node& scoring, const Node& mixing) {
    std::array operands = {scoring.input(0), scoring.input(1), mixing.input(1)};
    const std::optional<QuantizedValue> queries = QuantizedSource(editor_, operands[0]);
    const std::optional<QuantizedValue> keys = QuantizedSource(editor_, operands[1]);
    const std::optional<QuantizedValue> values = QuantizedSource(editor_, operands[2]);
    if (queries && keys) {
      std::tie(operands[0], formats_.queries) = std::pair(queries->bytes, queries->format);
      std::tie(operands[1], formats_.keys) = std::pair(keys->bytes, keys->format);
      steps_.insert(steps_.begin(),
                    FoundStep{{ScoreChange::kConvert, queries->format.scale * keys->format.scale}});
    }
    // A row's weights add up to 1, and rounding at most doubles one.
    const std::optional<cpu::StepRounding>& weights = formats_.weights;
    if (values && weights && weights->high - weights->low <= 255 && weights->step >= 0x1p-21F) {
      std::tie(operands[2], formats_.values) = std::pair(values->bytes, values->format);
    }
    return operands;
  }

  // The first operand has a matrix for each of the result's, and the second one for each run.
  bool IsStackedProduct(const Node& product) const {
    const Shape left = ShapeOf(product.input(0));
    const Shape right = ShapeOf(product.input(1));
    const Shape result = ShapeOf(product.outputs[0]);
    return left.size() >= 2 && right.size() >= 2 && LeadingAxes(left) == LeadingAxes(result) &&
           RepeatsInRuns(right, result);
  }

  // A reshape that changes only how the matrices are stacked.
  bool Restacks(const Node* node) const {
    return node != nullptr && node->op->traits().view &&
           HaveSameMatrices(ShapeOf(node->input(0)), ShapeOf(node->outputs[0]));
  }

  // Factors may be computed from shapes, and so are read with each request.
  std::optional<AppliedStep> AsScale(const Node& node) const {
    const bool divides = node.op->name() == "Div";
    if (!divides && node.op->name() != "Mul") return std::nullopt;
    for (size_t side = 0; side < (divides ? 1 : 2); ++side) {
      if (editor_.info(node.input(1 - side)).count() == 1 &&
          editor_.info(node.outputs[0]).type == DataType::kFloat32 &&
          editor_.info(node.input(side)) == editor_.info(node.outputs[0])) {
        return AppliedStep{node.input(side), {{.divides = divides}, node.input(1 - side)}};
      }
    }
    return std::nullopt;
  }

  // The step broadcasts its mask by itself.
  ValueId Unexpanded(ValueId mask) const {
    const Node* expand = editor_.Producer(mask, "Expand");
    return expand != nullptr ? expand->input(0) : mask;
  }

  // Of a Dequantize that alone reads what a Quantize gives, however that is restacked.
  std::optional<RoundedValue> RoundingBefore(const Node& dequantize) const {
    if (dequantize.op->name() != kDequantize) return std::nullopt;
    for (ValueId id = dequantize.input(0); editor_.SoleConsumer(id) != nullptr;) {
      const Node* producer = editor_.Producer(id);
      if (!Restacks(producer)) return RoundingBetween(editor_, producer, &dequantize);
      id = producer->input(0);
    }
    return std::nullopt;
  }

  // Each way to see `node` as a step on scores.
  std::vector<AppliedStep> AsSteps(const Node& node) const {
    if (const std::optional<AppliedStep> scale = AsScale(node)) return {*scale};
    if (node.op->name() == "Tanh") return {{node.input(0), {{ScoreChange::kTanh}}}};
    if (const std::optional<RoundedValue> rounded = RoundingBefore(node)) {
      return {{rounded->real, {{.change = ScoreChange::kRound, .rounding = AsRounding(*rounded)}}}};
    }
    const TensorInfo result = editor_.info(node.outputs[0]);
    std::vector<AppliedStep> ways;
    const auto offer = [&](size_t scores, size_t mask, ScoreStep step) {
      if (editor_.info(node.input(scores)) != result) return;
      ways.push_back(
          {node.input(scores), {step, Unexpanded(node.input(mask)), LeadingAxes(result.shape)}});
    };
    if (node.op->name() == "Add") {
      offer(0, 1, {ScoreChange::kAdd});
      offer(1, 0, {ScoreChange::kAdd});
    } else if (node.op->name() == "Where") {
      if (const auto fill = editor_.Scalar(node.input(2))) {
        offer(1, 0, {ScoreChange::kFillUnless, *fill});
      }
      if (const auto fill = editor_.Scalar(node.input(1))) {
        offer(2, 0, {ScoreChange::kFillWhere, *fill});
      }
    }
    return ways;
  }

  // The MatMul that `scores` come from. Collects the steps on the way, in their order.
  const Node* FindScoring(ValueId scores, size_t reach) {
    const Node* node = editor_.Producer(scores);
    if (node == nullptr || reach == 0 || editor_.SoleConsumer(scores) == nullptr) return nullptr;
    if (node->op->name() == "MatMul") return node;
    if (Restacks(node)) return FindScoring(node->input(0), reach - 1);
    for (const auto& [before, step] : AsSteps(*node)) {
      if (const Node* product = FindScoring(before, reach - 1)) {
        steps_.push_back(step);
        return product;
      }
    }
    return nullptr;
  }

  // Where(IsNaN(weights), 0, weights), if nothing else reads `weights`. IsNaN is lowered to x != x.
  const Node* FindNanFilter(ValueId weights) const {
    const std::vector<Node*> readers = editor_.Consumers(weights);
    if (readers.size() != 3 || editor_.IsOutput(weights)) return nullptr;
    for (const Node* where : readers) {
      if (where->op->name() != "Where" || where->input(2) != weights) continue;
      const Node* test = editor_.Producer(where->input(0), "NotEqual");
      if (test != nullptr && test->inputs == std::vector{weights, weights} &&
          editor_.SoleConsumer(test->outputs[0]) == where &&
          editor_.Scalar(where->input(1)) == 0.0F &&
          ShapeOf(where->outputs[0]) == ShapeOf(weights)) {
        return where;
      }
    }
    return nullptr;
  }

  // The MatMul that takes `weights` first.
  const Node* FindMixing(ValueId weights) {
    if (const Node* filter = FindNanFilter(weights)) {
      zero_rows_ = cpu::ZeroRows::kAllNan;
      weights = filter->outputs[0];
    }
    const auto past_restacking = [&](ValueId id) {
      while (KeepsRows(editor_.SoleConsumer(id))) id = editor_.SoleConsumer(id)->outputs[0];
      return id;
    };
    weights = past_restacking(weights);
    if (const Node* quantize = editor_.SoleConsumer(weights, kQuantize)) {
      const Node* dequantize =
          editor_.SoleConsumer(past_restacking(quantize->outputs[0]), kDequantize);
      const std::optional<RoundedValue> rounded = RoundingBetween(editor_, quantize, dequantize);
      if (!rounded) return nullptr;
      formats_.weights = AsRounding(*rounded);
      weights = past_restacking(dequantize->outputs[0]);
    }
    const Node* product = editor_.SoleConsumer(weights, "MatMul");
    return product != nullptr && product->input(0) == weights ? product : nullptr;
  }

  // Moves `source` to the input of its producer, if that holds the same matrices.
  bool StepBack(HeadSource& source, Role role) const {
    const Node* node = editor_.Producer(source.value);
    if (node == nullptr) return false;
    if (const std::optional<AppliedStep> scale = AsScale(*node); scale && role != Role::kValues) {
      source.value = scale->first;
      source.scales.push_back(scale->second);
      return true;
    }
    if (const auto* transpose = dynamic_cast<const TransposeOp*>(node->op.get())) {
      source.value = node->input(0);
      source.order = Permute(transpose->PermutationFor(source.order.size()), source.order);
      return true;
    }
    const bool expands = role != Role::kQueries && node->op->name() == "Expand";
    if (!(expands || node->op->traits().view)) return false;
    const Shape from = ShapeOf(node->input(0));
    const Shape to = ShapeOf(source.value);
    if (!HaveSameMatrices(from, to) || from.size() > cpu::MatrixStack::kMaxAxes + 2 ||
        LeadingAxes(source.order) != IdentityPermutation(to.size() - 2) ||
        (expands && !RepeatsInRuns(from, to))) {
      return false;
    }
    source = {node->input(0), MatrixOrder(from.size(), !std::ranges::is_sorted(source.order)),
              std::move(source.scales)};
    return true;
  }

  static Permutation MatrixOrder(size_t rank, bool transposed) {
    Permutation order = IdentityPermutation(rank);
    if (transposed) std::swap(order[rank - 2], order[rank - 1]);
    return order;
  }

  // From the operand itself back to the furthest.
  std::vector<HeadSource> FindSources(ValueId operand, Role role) const {
    HeadSource source{operand, MatrixOrder(ShapeOf(operand).size(), role == Role::kKeys)};
    std::vector<HeadSource> sources = {source};
    while (sources.size() < kMaxAttentionChain && StepBack(source, role)) sources.push_back(source);
    return sources;
  }

  bool Replace(const HeadSource& queries, const HeadSource& keys, const HeadSource& values,
               ValueId result) {
    const Shape stack = LeadingAxes(Permute(ShapeOf(queries.value), queries.order));
    // The step stacks its result as the queries are.
    while (LeadingAxes(ShapeOf(result)) != stack) {
      const Node* reader = editor_.SoleConsumer(result);
      if (!Restacks(reader)) return false;
      result = reader->outputs[0];
    }
    AttentionForm form{.query_order = queries.order,
                       .key_order = keys.order,
                       .value_order = values.order,
                       .output_order = IdentityPermutation(queries.order.size()),
                       .zero_rows = zero_rows_,
                       .formats = formats_};
    if (const Node* merge = editor_.SoleConsumer(result, "Transpose")) {
      const Permutation order =
          static_cast<const TransposeOp&>(*merge->op).PermutationFor(queries.order.size());
      if (order.back() == form.output_order.back()) {
        form.output_order = order;
        result = merge->outputs[0];
      }
    }

    std::vector<ValueId> inputs = {queries.value, keys.value, values.value};
    for (const auto* steps : {&queries.scales, &keys.scales, &std::as_const(steps_)}) {
      for (const FoundStep& found : *steps) {
        form.steps.push_back(found.step);
        if (found.operand == kOmitted) continue;
        const Shape mask = ShapeOf(found.operand);
        const bool is_shared = mask.size() <= 2 || ElementCount(LeadingAxes(mask)) == 1;
        if (!is_shared && Trimmed(found.stack) != Trimmed(stack)) return false;
        form.steps.back().input = inputs.size();
        inputs.push_back(found.operand);
      }
    }
    return editor_.Replace(result, FusedAttention(std::move(form)), std::move(inputs));
  }

  Editor& editor_;
  std::vector<FoundStep> steps_;
  cpu::AttentionFormats formats_;
  cpu::ZeroRows zero_rows_ = cpu::ZeroRows::kNone;
};

}  // namespace

void FuseAttention(Graph& graph) {
  Editor editor(graph);
  editor.ForEachNode([&](const Node& node) {
    if (node.outputs.empty()) return;
    const size_t rank = editor.info(node.outputs[0]).rank();
    if (rank >= 2 && IsSoftmaxOfLastAxis(*node.op, rank)) AttentionMatcher(editor).Fuse(node);
  });
}

}  // namespace octavo
