// ONNX's Pad. Negative amounts crop, before any padding.

#include <algorithm>
#include <memory>
#include <string>

#include "graph/ops/operands.h"
#include "kernels/cpu/copy.h"

namespace octavo {
namespace {

enum class PadMode : uint8_t { kConstant, kEdge, kReflect, kWrap };

// The output holds `before` pads, `kept` input positions from `first` on, and `after` pads.
struct PaddedAxis {
  int64_t before = 0;
  int64_t first = 0;
  int64_t kept = 0;
  int64_t after = 0;

  int64_t size() const { return before + kept + after; }
};

absl::StatusOr<std::vector<PaddedAxis>> ReadPads(const Shape& shape, const Operands& inputs) {
  ABSL_ASSIGN_OR_RETURN(const Shape pads, ReadInts(inputs[1], "pads"));
  ABSL_ASSIGN_OR_RETURN(Shape stated_axes, ReadInts(inputs[3], "axes"));
  if (!inputs[3].present) stated_axes = IdentityPermutation(shape.size());
  ABSL_ASSIGN_OR_RETURN(const std::vector<int> axes, NormalizeAxes(stated_axes, shape.size()));
  if (pads.size() != 2 * axes.size()) {
    return Invalid("'pads' has ", pads.size(), " values but must have ", 2 * axes.size());
  }
  if (std::ranges::any_of(pads,
                          [](int64_t pad) { return pad < -kMaxElements || pad > kMaxElements; })) {
    return Invalid("'pads' is ", FormatShape(pads), ", beyond the limit of ", kMaxElements);
  }

  std::vector<PaddedAxis> result;
  for (const int64_t size : shape) result.push_back({.kept = size});
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t size = shape[axes[i]];
    const int64_t before = pads[i];
    const int64_t total = before + size + pads[axes.size() + i];
    if (total < 0) return Invalid("'pads' crops axis ", axes[i], " by more than its size, ", size);
    PaddedAxis& axis = result[axes[i]];
    axis.before = std::clamp<int64_t>(before, 0, total);
    axis.first = std::clamp<int64_t>(-before, 0, size);
    axis.kept = std::min(size - axis.first, total - axis.before);
    axis.after = total - axis.before - axis.kept;
  }
  return result;
}

class Padder {
 public:
  Padder(PadMode mode, std::vector<PaddedAxis> axes, const CompileArgs& args)
      : mode_(mode),
        axes_(std::move(axes)),
        element_size_(ElementBytes(args.inputs[0])),
        input_strides_(Strides(args.inputs[0].shape)),
        output_strides_(Strides(args.outputs[0].shape)) {
    // Inner axes that stay as they are move as one piece.
    while (!axes_.empty() && axes_.back().kept == axes_.back().size() &&
           axes_.back().kept == args.inputs[0].shape[axes_.size() - 1]) {
      piece_bytes_ *= axes_.back().kept;
      axes_.pop_back();
    }
  }

  void Run(const RunArgs& run) const {
    if (axes_.empty()) return cpu::CopyBytes(run.input(0), run.output(), piece_bytes_);
    PadAxis(0, run.input(0), run.input(2), run.output());
  }

 private:
  // The kept position that a pad at `position` copies.
  int64_t SourceOf(int64_t position, int64_t kept) const {
    if (mode_ == PadMode::kEdge || kept == 1) return std::clamp<int64_t>(position, 0, kept - 1);
    const int64_t period = mode_ == PadMode::kWrap ? kept : 2 * (kept - 1);
    const int64_t phase = (position % period + period) % period;
    return phase < kept ? phase : period - phase;
  }

  void PadAxis(size_t index, const std::byte* input, const std::byte* value,
               std::byte* output) const {
    const PaddedAxis& axis = axes_[index];
    const int64_t input_step = input_strides_[index] * element_size_;
    const int64_t step = output_strides_[index] * element_size_;
    std::byte* kept = output + axis.before * step;
    input += axis.first * input_step;
    if (index + 1 == axes_.size()) {
      cpu::CopyBytes(input, kept, axis.kept * step);
    } else {
      for (int64_t i = 0; i < axis.kept; ++i) {
        PadAxis(index + 1, input + i * input_step, value, kept + i * step);
      }
    }

    const auto pad = [&](int64_t first, int64_t count) {
      if (mode_ == PadMode::kConstant) {
        return cpu::Fill(value, element_size_, kept + first * step, count * output_strides_[index]);
      }
      for (int64_t i = first; i < first + count; ++i) {
        cpu::CopyBytes(kept + SourceOf(i, axis.kept) * step, kept + i * step, step);
      }
    };
    pad(-axis.before, axis.before);
    pad(axis.kept, axis.after);
  }

  PadMode mode_;
  std::vector<PaddedAxis> axes_;
  int64_t element_size_;
  int64_t piece_bytes_ = element_size_;
  Shape input_strides_;
  Shape output_strides_;
};

class PadOp final : public Op {
 public:
  explicit PadOp(PadMode mode) : mode_(mode) {}

  std::string_view name() const override { return "Pad"; }
  OpTraits traits() const override {
    // The value counts as data, so that it is quantized together with the rest.
    return {.data_inputs = Inputs(0, 2),
            .constant_inputs = Inputs(1, 3),
            .layout = Layout::kAny,
            .selects_elements = true};
  }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    const Operand& value = inputs[2];
    if (value.present && (value.type != inputs[0].type || value.count() != 1)) {
      return Invalid("'constant_value' is ", FormatInfo(value), " but must be one ",
                     inputs[0].type);
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<PaddedAxis> axes, ReadPads(inputs[0].shape, inputs));
    TensorInfo output{inputs[0].type};
    for (const PaddedAxis& axis : axes) {
      if (mode_ != PadMode::kConstant && axis.kept == 0 && axis.size() > 0) {
        return Invalid("axis ", output.rank(), " has no elements to pad with");
      }
      output.shape.push_back(axis.size());
    }
    return TensorInfos{std::move(output)};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    ABSL_ASSIGN_OR_RETURN(const std::vector<PaddedAxis> axes,
                          ReadPads(ToModelOrder(args, args.inputs[0].shape), args.inputs));
    std::vector<PaddedAxis> stored = axes;
    for (size_t i = 0; i < args.order.size(); ++i) stored[i] = axes[args.order[i]];
    return InfallibleKernel(
        [padder = Padder(mode_, std::move(stored), args)](const RunArgs& run) { padder.Run(run); },
        "copy");
  }

 private:
  PadMode mode_;
};

absl::StatusOr<PadMode> ReadMode(Attributes& attributes) {
  const std::string mode = attributes.String("mode", "constant");
  if (mode == "constant") return PadMode::kConstant;
  if (mode == "edge") return PadMode::kEdge;
  if (mode == "reflect") return PadMode::kReflect;
  if (mode == "wrap") return PadMode::kWrap;
  return Invalid("attribute 'mode' is '", mode,
                 "' but must be 'constant', 'edge', 'reflect' or 'wrap'");
}

}  // namespace

absl::Status LowerPad(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(const PadMode mode, ReadMode(lowering.attributes));
  const ValueId pads = IntsInput(lowering, 1, "pads", 11);
  if (pads == kOmitted) return Invalid("'pads' is required");
  const float stated = lowering.opset() < 11 ? lowering.attributes.Float("value", 0) : 0;
  ValueId value = mode == PadMode::kConstant ? lowering.input(2) : kOmitted;
  if (mode == PadMode::kConstant && value == kOmitted) {
    const ValueId real = lowering.graph.AddConstant(Tensor::Scalar(stated));
    ABSL_ASSIGN_OR_RETURN(value, lowering.Add("CastLike", {real, lowering.input(0)}));
  }
  return lowering.Emit(std::make_shared<PadOp>(mode),
                       {lowering.input(0), pads, value, lowering.input(3)});
}

}  // namespace octavo
