#include "graph/passes/fuse_epilogues.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "graph/ops/integer_product.h"
#include "graph/ops/quantized_elementwise.h"
#include "graph/passes/quantized_value.h"

namespace octavo {
namespace {

using enum IntegerProductOp::Input;

// A product that tries to take in `next`, the only reader of its result. Each rule edits the
// epilogue and inputs, and returns whether it applies.
class Fusion {
 public:
  Fusion(Editor& editor, const Node& node, const IntegerProductOp& op, const Node& next)
      : editor_(editor),
        op_(op),
        next_(next),
        result_(node.outputs[0]),
        other_(next.input(next.inputs[0] == result_ ? 1 : 0)),
        epilogue_(op.epilogue()),
        inputs_(node.inputs) {
    inputs_.resize(kInputCount, kOmitted);
  }

  bool Apply() {
    return Match() && editor_.Replace(next_.outputs[0], op_.WithEpilogue(epilogue_), inputs_);
  }

 private:
  bool Match() {
    const std::string_view name = next_.op->name();
    if (IsEightBit(epilogue_.output.type)) {
      if (const auto* look_up = dynamic_cast<const LookUpOp*>(next_.op.get()))
        return TakeTable(look_up->table());
      return !epilogue_.table && (TakeQuantizedSum() || TakeDequantize());
    }
    if (epilogue_.output.type != DataType::kFloat32) return name == "Cast" && TakeCast();
    if (const std::optional<Clamp> clamp = ClampOf(editor_, &next_)) return TakeClamp(*clamp);
    if (name == "Mul")
      return IsAffine() && !epilogue_.unbiased && (TakeConstantScale() || TakeRequestScale());
    if (name == "Add") return TakeConstant(std::plus()) || TakeResidual();
    if (name == "Sub") return next_.inputs[0] == result_ && TakeConstant(std::minus());
    if (name == "Gelu" && IsAffine()) return epilogue_.gelu = true;
    const std::optional<Quantization> format = FormatOf(editor_, &next_);
    if (format) epilogue_.output = *format;
    return format.has_value();
  }

  bool HasSum() const { return epilogue_.inner || inputs_[kResidual] != kOmitted; }

  // Nothing follows the scale and bias yet.
  bool IsAffine() const {
    return !epilogue_.gelu && !HasSum() && epilogue_.activation == Clamp() &&
           epilogue_.clamp == Clamp();
  }

  // Nothing follows the scale yet.
  bool IsUnbiased() const {
    return IsAffine() && !epilogue_.unbiased && inputs_[kBias] == kOmitted &&
           inputs_[kIntegerBias] == kOmitted;
  }

  // The other operand, if it is finite constants that vary by channel at most.
  std::optional<std::vector<float>> ChannelConstants(ValueId id) const {
    const std::optional<Tensor> constant = editor_.constant(id);
    if (!constant) return std::nullopt;
    const Shape& shape = constant->shape();
    const size_t from_end = op_.conv() ? editor_.info(result_).rank() - 1 : 1;
    const bool has_channels = editor_.info(inputs_[kWeights]).rank() > 1 &&
                              shape.size() >= from_end &&
                              shape[shape.size() - from_end] == constant->count();
    if (constant->count() != 1 && !has_channels) return std::nullopt;
    std::vector<float> values = constant->ToFloats();
    const auto is_finite = [](float value) { return std::isfinite(value); };
    if (values.empty() || !std::ranges::all_of(values, is_finite)) return std::nullopt;
    return values;
  }

  // The constant operand `input`, which is `omitted` if absent, combined with `values`.
  template <typename Combine>
  std::optional<ValueId> Combined(int input, float omitted, const std::vector<float>& values,
                                  Combine combine) {
    const std::optional<Tensor> old =
        inputs_[input] == kOmitted ? Tensor::Scalar(omitted) : editor_.constant(inputs_[input]);
    if (!old || old->count() == 0 ||
        (old->count() > 1 && values.size() > 1 && old->count() != std::ssize(values))) {
      return std::nullopt;
    }
    std::vector<float> result(std::max<size_t>(old->count(), values.size()));
    for (size_t i = 0; i < result.size(); ++i) {
      result[i] = combine(old->data<float>()[i % old->count()], values[i % values.size()]);
    }
    return editor_.AddConstant(Tensor::Vector(result));
  }

  bool TakeCast() {
    epilogue_.output.type = DataType::kFloat32;
    return IsAffine() && inputs_[kInputScale] == kOmitted && inputs_[kScale] == kOmitted &&
           inputs_[kBias] == kOmitted;
  }

  bool TakeClamp(const Clamp& clamp) {
    Clamp& stage = HasSum() || epilogue_.clamp != Clamp() ? epilogue_.clamp : epilogue_.activation;
    stage = stage.Then(clamp);
    return true;
  }

  bool TakeConstantScale() {
    const std::optional<std::vector<float>> factors = ChannelConstants(other_);
    if (!factors) return false;
    for (const int input : {kScale, kBias}) {
      if (input == kBias && inputs_[kBias] == kOmitted) break;
      const std::optional<ValueId> scaled = Combined(input, 1, *factors, std::multiplies());
      if (!scaled) return false;
      inputs_[input] = *scaled;
    }
    return true;
  }

  // Dynamic quantization multiplies by the request's scale times the weights' scales. Kept as two
  // factors, only one of them differs between requests, which can then be merged.
  bool TakeRequestScale() {
    if (editor_.constant(other_) || inputs_[kInputScale] != kOmitted ||
        inputs_[kScale] != kOmitted || inputs_[kBias] != kOmitted) {
      return false;
    }
    inputs_[kInputScale] = other_;
    if (const Node* product = editor_.Producer(other_, "Mul")) {
      for (const int side : {0, 1}) {
        if (const auto scales = ChannelConstants(product->inputs[side])) {
          inputs_[kScale] = editor_.AddConstant(Tensor::Vector(*scales));
          inputs_[kInputScale] = product->inputs[1 - side];
        }
      }
    }
    return editor_.info(inputs_[kInputScale]).count() == 1;
  }

  template <typename Combine>
  bool TakeConstant(Combine combine) {
    const std::optional<std::vector<float>> values = ChannelConstants(other_);
    const std::optional<ValueId> bias =
        values && IsAffine() ? Combined(kBias, 0, *values, combine) : std::nullopt;
    if (bias) inputs_[kBias] = *bias;
    return bias.has_value();
  }

  // A constant would keep requests from being merged.
  bool CanAdd(ValueId summand) const {
    return inputs_[kResidual] == kOmitted && (!epilogue_.inner || epilogue_.clamp == Clamp()) &&
           !editor_.constant(summand) && editor_.info(summand).shape == editor_.info(result_).shape;
  }

  void SetResidual(const QuantizedValue& summand) {
    epilogue_.activation = epilogue_.activation.Then(std::exchange(epilogue_.clamp, {}));
    epilogue_.residual = summand.format;
    inputs_[kResidual] = summand.bytes;
  }

  bool TakeResidual() {
    if (!CanAdd(other_)) return false;
    SetResidual(
        QuantizedSource(editor_, other_).value_or(QuantizedValue{other_, {DataType::kFloat32}}));
    return true;
  }

  // The output's rounding becomes an earlier stage, and `next` the new output.
  bool MoveRounding(bool before_bias, const Quantization& next) {
    if (HasSum()) return false;
    epilogue_.activation = epilogue_.activation.Then(std::exchange(epilogue_.clamp, {}));
    (before_bias ? epilogue_.unbiased : epilogue_.inner) = std::exchange(epilogue_.output, next);
    return true;
  }

  bool TakeDequantize() {
    return FormatOf(editor_, &next_) == epilogue_.output &&
           MoveRounding(IsUnbiased(), {DataType::kFloat32});
  }

  bool TakeQuantizedSum() {
    const auto* op = dynamic_cast<const QuantizedBinaryOp*>(next_.op.get());
    if (op == nullptr || op->binary().kind != cpu::QuantizedBinary::Kind::kAdd) return false;
    const cpu::QuantizedBinary& sum = op->binary();
    const bool is_left = next_.inputs[0] == result_;
    if ((is_left ? sum.left : sum.right) != epilogue_.output) return false;
    const Quantization& format = is_left ? sum.right : sum.left;
    if (std::optional<std::vector<float>> bias = ChannelConstants(other_); bias && IsUnbiased()) {
      for (float& value : *bias) value = format.Dequantize(static_cast<int32_t>(value));
      MoveRounding(/*before_bias=*/true, sum.output);
      inputs_[kBias] = editor_.AddConstant(Tensor::Vector(*bias));
    } else if (CanAdd(other_) && MoveRounding(/*before_bias=*/false, sum.output)) {
      SetResidual({other_, format});
    } else {
      return false;
    }
    return TakeClamp(sum.clamp);
  }

  bool TakeTable(const ByteTable& table) {
    if (epilogue_.table) return false;
    // A ReLU or Clip between two equal quantizations is a clamp, after which more may follow.
    const Quantization& format = epilogue_.output;
    const uint8_t flip = SignFlip(format.type);
    const auto entry = [&](int value) { return (table[value & 0xFF] ^ flip) - flip; };
    const int low = entry(format.min());
    const int high = entry(format.max());
    for (int value = format.min(); value <= format.max() && !epilogue_.table; ++value) {
      if (entry(value) != std::min(std::max(value, low), high)) epilogue_.table = table;
    }
    return epilogue_.table || TakeClamp({format.Dequantize(low), format.Dequantize(high)});
  }

  Editor& editor_;
  const IntegerProductOp& op_;
  const Node& next_;
  ValueId result_;
  ValueId other_;
  Epilogue epilogue_;
  std::vector<ValueId> inputs_;
};

}  // namespace

void FuseEpilogues(Graph& graph) {
  Editor editor(graph);
  editor.ForEachNode([&](Node& node) {
    const auto* op = dynamic_cast<const IntegerProductOp*>(node.op.get());
    if (op == nullptr || op->epilogue().integer_stages != nullptr) return;
    const ValueId result = node.outputs[0];
    const Node* next = editor.SoleConsumer(result);
    if (next != nullptr && Fusion(editor, node, *op, *next).Apply()) return;
    if (next != nullptr && next->op->traits().elementwise) {
      node.note =
          absl::StrCat(next->label(), " is not fused: the epilogue has no stage left for it");
    } else if (const size_t readers = editor.Consumers(result).size();
               readers > 1 && !IsEightBit(op->epilogue().output.type)) {
      node.note = absl::StrCat("nothing more is fused: the result has ", readers, " readers");
    }
  });
}

}  // namespace octavo
