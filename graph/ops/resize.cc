// ONNX's Resize and Upsample, as one pass over each axis that changes.
#include <algorithm>
#include <cstring>

#include "graph/ops/operands.h"
#include "graph/ops/registry.h"
#include "graph/ops/resize_attributes.h"
#include "kernels/aligned_buffer.h"
#include "kernels/cpu/resample.h"
#include "kernels/quantization.h"

namespace octavo {
namespace {

// Of one axis's table, which lives in the plan.
constexpr int64_t kMaxTaps = int64_t{1} << 24;

// One resize of stored shapes.
class Resizer {
 public:
  Resizer(const ResizeAttributes& attributes, const std::vector<ResampleAxis>& axes,
          const TensorInfo& input, const TensorInfo& output)
      : input_(input),
        output_(output),
        fill_(attributes.extrapolation_value),
        // Anything but a plain copy is done in float32.
        copies_(attributes.rule.interpolation == Interpolation::kNearest && !attributes.crops()) {
    // Shrinking first, and then from the innermost axis out, moves the least data.
    Permutation order = IdentityPermutation(axes.size());
    std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(axes[i].scale > 1, -i); });
    Shape shape = input.shape;
    for (const int64_t i : order) {
      const ResampleAxis& axis = axes[i];
      if (axis.scale == 1 && axis.crop_start == 0 && axis.crop_end == 1) continue;
      const AxisSplit split(shape, static_cast<int>(i));
      passes_.push_back(
          {split.outer, split.size, split.inner, MakeResampleTable(attributes.rule, axis)});
      if (!passes_.back().table.outside.empty()) {
        outside_.emplace_back(AxisSplit(output.shape, static_cast<int>(i)),
                              passes_.back().table.outside);
      }
      shape[i] = axis.output;
    }
  }

  // Two buffers, which the passes fill in turn.
  size_t scratch_bytes() const { return passes_.size() > 1 || converts() ? 2 * buffer_bytes() : 0; }

  void Run(const RunArgs& run) const {
    auto* scratch = static_cast<std::byte*>(run.scratch);
    const auto buffer = [&](size_t turn) { return scratch + turn % 2 * buffer_bytes(); };
    if (passes_.empty()) {
      std::memcpy(run.output(), run.input(0), input_.bytes());
      return;
    }
    const void* from = run.input(0);
    if (converts()) from = Widen(from, reinterpret_cast<float*>(buffer(1)));
    void* to = nullptr;
    for (size_t i = 0; i < passes_.size(); ++i, from = to) {
      to = i + 1 == passes_.size() && !converts() ? run.output() : buffer(i);
      if (copies_) {
        cpu::ResampleNearest(passes_[i], ElementSize(input_.type), from, to);
      } else {
        cpu::ResampleWeighted(passes_[i], static_cast<const float*>(from), static_cast<float*>(to),
                              run.stop);
      }
      if (IsStopped(run.stop)) return;
    }
    FillOutside(static_cast<float*>(to));
    if (converts()) Narrow(static_cast<float*>(to), run.output<uint8_t>());
  }

 private:
  bool converts() const { return !copies_ && input_.type != DataType::kFloat32; }

  // No tensor on the way is larger than both ends.
  size_t buffer_bytes() const {
    const size_t size = copies_ ? ElementSize(input_.type) : sizeof(float);
    return RoundUp(std::max(input_.count(), output_.count()) * size, kAlignment);
  }

  float* Widen(const void* from, float* to) const {
    if (input_.type == DataType::kInt8) {
      std::copy_n(static_cast<const int8_t*>(from), input_.count(), to);
    } else {
      std::copy_n(static_cast<const uint8_t*>(from), input_.count(), to);
    }
    return to;
  }

  void Narrow(const float* from, uint8_t* to) const {
    const Quantization unit{output_.type};
    std::transform(from, from + output_.count(), to,
                   [&](float value) { return static_cast<uint8_t>(unit.Quantize(value)); });
  }

  void FillOutside(float* output) const {
    for (const auto& [split, positions] : outside_) {
      for (int64_t plane = 0; plane < split.outer; ++plane) {
        for (const int64_t position : positions) {
          std::fill_n(output + (plane * split.size + position) * split.inner, split.inner, fill_);
        }
      }
    }
  }

  TensorInfo input_;
  TensorInfo output_;
  float fill_;
  bool copies_;
  std::vector<cpu::ResamplePass> passes_;
  std::vector<std::pair<AxisSplit, std::vector<int64_t>>> outside_;
};

// Input, roi, scales and sizes.
class ResizeOp final : public Op {
 public:
  explicit ResizeOp(ResizeAttributes attributes) : attributes_(std::move(attributes)) {}

  std::string_view name() const override { return "Resize"; }
  OpTraits traits() const override {
    return {.constant_inputs = Inputs(1, 2, 3),
            .layout = Layout::kAny,
            .selects_elements =
                attributes_.rule.interpolation == Interpolation::kNearest && !attributes_.crops()};
  }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    TensorInfo output{inputs[0].type};
    if (!traits().selects_elements && output.type != DataType::kFloat32 &&
        !IsEightBit(output.type)) {
      return Unsupported("type ", output.type, " can only be resized by plain nearest mode");
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<ResampleAxis> axes,
                          ResolveResize(attributes_, inputs[0].shape, inputs));
    for (const ResampleAxis& axis : axes) {
      if (axis.output > kMaxTaps / ResampleTaps(attributes_.rule, axis)) {
        return absl::ResourceExhaustedError(
            absl::StrCat("resizing an axis from ", axis.input, " to ", axis.output,
                         " takes more than the limit of ", kMaxTaps, " filter taps"));
      }
      output.shape.push_back(axis.output);
    }
    return TensorInfos{std::move(output)};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    ABSL_ASSIGN_OR_RETURN(
        const std::vector<ResampleAxis> axes,
        ResolveResize(attributes_, ToModelOrder(args, args.inputs[0].shape), args.inputs));
    std::vector<ResampleAxis> stored(axes.size());
    for (int i = 0; i < std::ssize(axes); ++i) stored[args.StoredAxis(i)] = axes[i];
    const auto resizer =
        std::make_shared<const Resizer>(attributes_, stored, args.inputs[0], args.outputs[0]);
    Kernel kernel =
        InfallibleKernel([resizer](const RunArgs& run) { resizer->Run(run); }, "pass per axis");
    kernel.scratch_bytes = resizer->scratch_bytes();
    return kernel;
  }

 private:
  ResizeAttributes attributes_;
};

// `second` is the scales before opset 11, and then the roi.
absl::Status EmitResize(Lowering& lowering, int opset, ValueId second) {
  ABSL_ASSIGN_OR_RETURN(ResizeAttributes attributes,
                        ReadResizeAttributes(lowering.attributes, opset));
  std::vector<ValueId> inputs = {lowering.input(0), kOmitted, second};
  if (opset >= 11) {
    inputs = {lowering.input(0), attributes.crops() ? second : kOmitted, lowering.input(2),
              lowering.input(3)};
  }
  return lowering.Emit(std::make_shared<ResizeOp>(std::move(attributes)), std::move(inputs));
}

}  // namespace

absl::Status LowerResize(Lowering& lowering) {
  return EmitResize(lowering, lowering.opset(), lowering.input(1));
}

// Opset 10 renamed it to Resize.
absl::Status LowerUpsample(Lowering& lowering) {
  ValueId scales = lowering.input(1);
  if (lowering.opset() < 9) {
    const auto stated = lowering.attributes.Find<std::vector<float>>("scales");
    if (stated) scales = lowering.graph.AddConstant(Tensor::Vector(*stated));
  }
  return EmitResize(lowering, 10, scales);
}

}  // namespace octavo
