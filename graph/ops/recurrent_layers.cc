// RNN, GRU, LSTM and DynamicQuantizeLSTM. Each direction is a product of the whole input, which
// fuses and batches like any other, and then a Recurrence.

#include <array>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "graph/ops/expansion.h"
#include "graph/ops/quantized_products.h"
#include "graph/ops/recurrence.h"
#include "graph/ops/views.h"

namespace octavo {
namespace {

// Each function that has an alpha or a beta takes the next one that the model lists.
absl::StatusOr<std::vector<GateFunction>> ReadGateFunctions(Attributes& stated,
                                                            std::span<const std::string> names) {
  const auto list = [&](std::string_view name) {
    return stated.Find<std::vector<float>>(name).value_or(std::vector<float>());
  };
  const auto reader = [](std::vector<float> values) {
    return [values = std::move(values), next = size_t{0}](float omitted) mutable {
      return next < values.size() ? values[next++] : omitted;
    };
  };
  auto alpha = reader(list("activation_alpha"));
  auto beta = reader(list("activation_beta"));
  std::vector<GateFunction> functions;
  for (const std::string& name : names) {
    if (absl::EqualsIgnoreCase(name, "Sigmoid")) {
      functions.push_back({cpu::Activation::kSigmoid});
    } else if (absl::EqualsIgnoreCase(name, "Tanh")) {
      functions.push_back({cpu::Activation::kTanh});
    } else if (absl::EqualsIgnoreCase(name, "Relu")) {
      functions.push_back({cpu::Activation::kClip, 0, std::numeric_limits<float>::infinity()});
    } else if (absl::EqualsIgnoreCase(name, "LeakyRelu")) {
      functions.push_back({cpu::Activation::kLeakyRelu, alpha(0.01F)});
    } else if (absl::EqualsIgnoreCase(name, "HardSigmoid")) {
      functions.push_back({cpu::Activation::kHardSigmoid, alpha(0.2F), beta(0.5F)});
    } else {
      return Unsupported("'", name, "' in 'activations' is not supported");
    }
  }
  return functions;
}

// One for each direction. `usual` names a direction's functions if the model does not.
absl::StatusOr<std::vector<Recurrence>> ReadDirections(Attributes& stated, Recurrence form,
                                                       const std::vector<std::string>& usual) {
  const std::string direction = stated.String("direction", "forward");
  if (direction != "forward" && direction != "reverse" && direction != "bidirectional") {
    return Invalid("'direction' is '", direction, "', not forward, reverse or bidirectional");
  }
  form.hidden_size = stated.Find<int64_t>("hidden_size");
  form.clip = stated.Find<float>("clip");
  if (form.clip && !(*form.clip > 0)) return Invalid("'clip' is ", *form.clip, ", not positive");
  std::vector<Recurrence> directions(direction == "bidirectional" ? 2 : 1, form);
  directions.back().reverse = direction != "forward";

  std::vector<std::string> both = usual;
  both.insert(both.end(), usual.begin(), usual.end());
  const auto names = stated.Find<std::vector<std::string>>("activations").value_or(both);
  // RNN's own default lists both directions, whatever the layer has.
  if (names.size() != directions.size() * usual.size() && names != both) {
    return Invalid("'activations' has ", names.size(), " names but must have ",
                   directions.size() * usual.size());
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<GateFunction> functions,
                        ReadGateFunctions(stated, names));
  for (size_t i = 0; i < directions.size() * usual.size(); ++i) {
    directions[i / usual.size()].functions[i % usual.size()] = functions[i];
  }
  return directions;
}

class RecurrentLayer {
 public:
  RecurrentLayer(Lowering& lowering, std::vector<Recurrence> directions)
      : lowering_(lowering),
        nodes_(lowering),
        directions_(std::move(directions)),
        is_quantized_(lowering.call.domain == kMicrosoftDomain),
        batch_leads_(!is_quantized_ && lowering.attributes.Flag("layout")) {}

  absl::Status Emit() {
    std::vector<ValueId> input = {InStepOrder(lowering_.input(kX))};
    if (is_quantized_) {
      for (const size_t index : {kWScale, kWZeroPoint, kRScale, kRZeroPoint}) {
        if (lowering_.input(index) == kOmitted) return Invalid("input ", index, " is required");
      }
      input = nodes_.AddCall({"DynamicQuantizeLinear", input, {}, 3});
    }
    // By output, and then by direction.
    std::vector<std::vector<ValueId>> parts(directions_[0].outputs());
    for (size_t direction = 0; direction < directions_.size(); ++direction) {
      ABSL_ASSIGN_OR_RETURN(const std::vector<ValueId> outputs, AddDirection(direction, input));
      for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(outputs[i]);
    }
    std::vector<ValueId> results = {nodes_.Stack(parts[0], 1)};
    if (batch_leads_) results[0] = nodes_.Transpose(results[0], {2, 0, 1, 3});
    for (size_t i = 1; i < parts.size(); ++i) {
      results.push_back(nodes_.Stack(parts[i], batch_leads_ ? 1 : 0));
    }
    return nodes_.Finish(std::move(results));
  }

 private:
  enum Input : uint8_t {
    kX,
    kW,
    kR,
    kB,
    kSequenceLens,
    kInitialH,
    kInitialC,
    kP,
    kWScale,
    kWZeroPoint,
    kRScale,
    kRZeroPoint
  };
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P", "W_scale",
       "W_zero_point", "R_scale", "R_zero_point"});

  ValueId InStepOrder(ValueId value) {
    return batch_leads_ ? nodes_.Transpose(value, {1, 0, 2}) : value;
  }

  // One direction's part of an input, or kOmitted.
  ValueId Part(Input input, size_t direction) {
    ValueId value = lowering_.input(input);
    if (value == kOmitted) return kOmitted;
    const bool is_state = input == kInitialH || input == kInitialC;
    const size_t axis = is_state && batch_leads_ ? 1 : 0;
    const auto check = [input, axis, count = std::ssize(directions_)](
                           const Operands& inputs) -> absl::StatusOr<Shape> {
      const Shape& shape = inputs[0].shape;
      if ((input == kW || input == kR) && shape.size() != 3) {
        return Invalid("'", kNames[input], "' ", FormatShape(shape), " must have rank 3");
      }
      if (shape.size() > axis && shape[axis] == count) return shape;
      return Invalid("'", kNames[input], "' ", FormatShape(shape), " must have ", count,
                     " directions along axis ", axis);
    };
    value = lowering_.Add(MakeViewOp("CheckShape", check), {value});
    return nodes_.At(is_state ? InStepOrder(value) : value, static_cast<int64_t>(direction));
  }

  // As [input, gate * hidden].
  ValueId Weights(Input input, size_t direction) {
    const ValueId part = Part(input, direction);
    return is_quantized_ ? part : nodes_.Transpose(part, {1, 0});
  }

  // Moves the last of three gates from input `from` to input `to`.
  void SplitOffCandidate(std::vector<ValueId>& inputs, size_t from, size_t to) {
    if (inputs[from] == kOmitted) return;
    const std::vector<ValueId> gates = nodes_.Split(inputs[from], -1, 3);
    inputs[from] = nodes_.Add("Concat", {gates[0], gates[1]}, {{"axis", int64_t{-1}}});
    inputs[to] = gates[2];
  }

  // A quantized `input` has its scale and zero point after it.
  absl::StatusOr<std::vector<ValueId>> AddDirection(size_t direction,
                                                    const std::vector<ValueId>& input) {
    const Recurrence& form = directions_[direction];
    const ValueId bias = Part(kB, direction);
    const std::vector<ValueId> biases =
        bias == kOmitted ? std::vector<ValueId>(2, kOmitted) : nodes_.Split(bias, 0, 2);
    const ValueId weights = Weights(kW, direction);
    std::vector<ValueId> inputs(Recurrence::kInputCount, kOmitted);
    if (is_quantized_) {
      ABSL_ASSIGN_OR_RETURN(
          inputs[Recurrence::kInputGates],
          AddRealProduct(lowering_, std::nullopt, {input[0], input[1], input[2]},
                         {weights, Part(kWScale, direction), Part(kWZeroPoint, direction)},
                         kOmitted, biases[0]));
    } else {
      inputs[Recurrence::kInputGates] =
          nodes_.Plus(nodes_.Add("MatMul", {input[0], weights}), biases[0]);
    }
    inputs[Recurrence::kStateWeights] = Weights(kR, direction);
    inputs[Recurrence::kStateBias] = biases[1];
    inputs[Recurrence::kLengths] = lowering_.input(kSequenceLens);
    inputs[Recurrence::kFirstHidden] = Part(kInitialH, direction);
    inputs[Recurrence::kFirstCell] = Part(kInitialC, direction);
    inputs[Recurrence::kPeepholes] = Part(kP, direction);
    inputs[Recurrence::kStateScale] = Part(kRScale, direction);
    inputs[Recurrence::kStateZeroPoint] = Part(kRZeroPoint, direction);
    if (form.cell == Recurrence::Cell::kGru) {
      SplitOffCandidate(inputs, Recurrence::kStateWeights, Recurrence::kCandidateWeights);
      SplitOffCandidate(inputs, Recurrence::kStateBias, Recurrence::kCandidateBias);
    }
    return lowering_.graph.AddNode(MakeRecurrence(form), std::move(inputs), lowering_.call.source,
                                   form.outputs());
  }

  Lowering& lowering_;
  Expansion nodes_;
  std::vector<Recurrence> directions_;
  bool is_quantized_;
  bool batch_leads_;
};

absl::Status EmitRecurrentLayer(Lowering& lowering, const Recurrence& form,
                                const std::vector<std::string>& usual_functions) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Recurrence> directions,
                        ReadDirections(lowering.attributes, form, usual_functions));
  return RecurrentLayer(lowering, std::move(directions)).Emit();
}

}  // namespace

absl::Status LowerRNN(Lowering& lowering) {
  return EmitRecurrentLayer(lowering, {.cell = Recurrence::Cell::kRnn}, {"Tanh"});
}

absl::Status LowerGRU(Lowering& lowering) {
  const bool is_linear = lowering.attributes.Flag("linear_before_reset");
  return EmitRecurrentLayer(
      lowering, {.cell = is_linear ? Recurrence::Cell::kLinearGru : Recurrence::Cell::kGru},
      {"Sigmoid", "Tanh"});
}

absl::Status LowerLSTM(Lowering& lowering) {
  return EmitRecurrentLayer(
      lowering,
      {.cell = Recurrence::Cell::kLstm, .couples_gates = lowering.attributes.Flag("input_forget")},
      {"Sigmoid", "Tanh", "Tanh"});
}

absl::Status LowerDynamicQuantizeLSTM(Lowering& lowering) { return LowerLSTM(lowering); }

}  // namespace octavo
