// ONNX's DFT and STFT. The last axis of a signal holds a real part, or that and an imaginary one.

#include <algorithm>
#include <memory>

#include "graph/ops/float_checks.h"
#include "graph/ops/operands.h"
#include "kernels/fourier.h"

namespace octavo {
namespace {

using Complex = FourierTransform::Complex;

// Transforms of `length`, one for each position of [outer, frame, inner]. Sizes count numbers,
// whatever their parts.
struct Transforms {
  int64_t outer = 1;
  int64_t frames = 1;
  int64_t inner = 1;
  int64_t frame_step = 0;
  // Along the transformed axis.
  int64_t input_size = 0;
  int64_t length = 0;
  int64_t output_size = 0;
  int64_t input_parts = 1;
  int64_t output_parts = 2;
  bool is_inverse = false;
  // The input is the first half of a real signal's spectrum.
  bool mirrors = false;
  Shape output;

  // `window` is optional.
  template <typename T>
  void Run(const T* input, const T* window, T* to, FourierTransform& transform,
           StopPacer& pacer) const {
    for (int64_t i = 0; i < outer * frames * inner && pacer.Allows(length); ++i) {
      const int64_t line = i / inner;
      const int64_t first = line / frames * input_size + line % frames * frame_step;
      Read(input + (first * inner + i % inner) * input_parts, window, transform.values());
      transform.Run();
      Write(transform.values(), to + (line * output_size * inner + i % inner) * output_parts);
    }
  }

  // The inverse transform is the forward one between two conjugations.
  template <typename T>
  void Read(const T* from, const T* window, std::span<Complex> values) const {
    const int64_t count = std::min(input_size, mirrors ? length / 2 + 1 : length);
    std::ranges::fill(values.subspan(count), 0);
    for (int64_t k = 0; k < count; ++k, from += inner * input_parts) {
      const double imaginary = input_parts == 2 ? from[1] : 0;
      values[k] = {from[0], is_inverse ? -imaginary : imaginary};
      if (window != nullptr) values[k] *= window[k];
      if (mirrors && k > 0 && 2 * k < length) values[length - k] = conj(values[k]);
    }
  }

  template <typename T>
  void Write(std::span<const Complex> values, T* to) const {
    const double scale = is_inverse ? 1 / static_cast<double>(length) : 1;
    for (int64_t k = 0; k < output_size; ++k, to += inner * output_parts) {
      to[0] = static_cast<T>(values[k].real() * scale);
      if (output_parts == 2) to[1] = static_cast<T>(values[k].imag() * (is_inverse ? -scale : 1));
    }
  }
};

absl::Status CheckSignal(const Operand& signal) {
  if (signal.type != DataType::kFloat32 && signal.type != DataType::kFloat64) {
    return Invalid("the signal is ", signal.type, " but must hold floats");
  }
  if (signal.rank() >= 2 && (signal.shape.back() == 1 || signal.shape.back() == 2)) {
    return absl::OkStatus();
  }
  return Invalid("the signal ", FormatShape(signal.shape), " must end in an axis of 1 or 2 parts");
}

absl::Status CheckLength(std::string_view name, int64_t length) {
  if (length > 0 && length <= kMaxElements) return absl::OkStatus();
  return Invalid("the ", name, " is ", length, " but must be from 1 to ", kMaxElements);
}

class SpectrumOp : public Op {
 public:
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const final {
    ABSL_ASSIGN_OR_RETURN(const Transforms transforms, Resolve(inputs));
    return TensorInfos{{inputs[0].type, transforms.output}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const final {
    ABSL_ASSIGN_OR_RETURN(const Transforms transforms, Resolve(args.inputs));
    Kernel kernel = InfallibleKernel(
        [transforms, window = window_input(), type = args.inputs[0].type](const RunArgs& run) {
          StopPacer pacer(run.stop);
          FourierTransform transform(transforms.length, static_cast<Complex*>(run.scratch), pacer);
          const auto run_as = [&]<typename T>(T) {
            transforms.Run(run.input<T>(0), run.input<T>(window), run.output<T>(), transform,
                           pacer);
          };
          type == DataType::kFloat32 ? run_as(float{}) : run_as(double{});
        },
        "FFT");
    kernel.scratch_bytes = FourierTransform::Room(transforms.length) * sizeof(Complex);
    return kernel;
  }

 private:
  virtual absl::StatusOr<Transforms> Resolve(const Operands& inputs) const = 0;
  virtual size_t window_input() const { return SIZE_MAX; }
};

// The signal, an optional length, and the axis.
class DftOp final : public SpectrumOp {
 public:
  DftOp(bool is_inverse, bool is_one_sided)
      : is_inverse_(is_inverse), is_one_sided_(is_one_sided) {}

  std::string_view name() const override { return "DFT"; }
  OpTraits traits() const override { return {.constant_inputs = Inputs(1, 2)}; }

 private:
  absl::StatusOr<Transforms> Resolve(const Operands& inputs) const override {
    ABSL_RETURN_IF_ERROR(CheckSignal(inputs[0]));
    const Shape& shape = inputs[0].shape;
    ABSL_ASSIGN_OR_RETURN(const int64_t stated, ReadInt(inputs[2], "axis"));
    ABSL_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(stated, shape.size()));
    if (axis + 1 == std::ssize(shape)) return Invalid("axis ", stated, " is that of the parts");
    if (is_one_sided_ && shape.back() != (is_inverse_ ? 2 : 1)) {
      return Invalid("with 'onesided', the signal ", FormatShape(shape), " must be ",
                     is_inverse_ ? "complex" : "real");
    }
    const AxisSplit split(shape, axis);
    Transforms result{.outer = split.outer,
                      .inner = split.inner / shape.back(),
                      .input_size = split.size,
                      .input_parts = shape.back(),
                      .is_inverse = is_inverse_,
                      .mirrors = is_inverse_ && is_one_sided_,
                      .output = shape};
    result.length = result.mirrors ? 2 * (split.size - 1) : split.size;
    if (inputs[1].present) {
      ABSL_ASSIGN_OR_RETURN(result.length, ReadInt(inputs[1], "dft_length"));
    }
    ABSL_RETURN_IF_ERROR(CheckLength("length of the transform", result.length));
    result.output[axis] = result.output_size =
        is_one_sided_ && !is_inverse_ ? result.length / 2 + 1 : result.length;
    result.output.back() = result.output_parts = result.mirrors ? 1 : 2;
    return result;
  }

  bool is_inverse_;
  bool is_one_sided_;
};

// The signal, the step between frames, and a window, a frame's length or both.
class StftOp final : public SpectrumOp {
 public:
  explicit StftOp(bool is_one_sided) : is_one_sided_(is_one_sided) {}

  std::string_view name() const override { return "STFT"; }
  OpTraits traits() const override { return {.constant_inputs = Inputs(1, 3)}; }

 private:
  size_t window_input() const override { return 2; }

  absl::StatusOr<Transforms> Resolve(const Operands& inputs) const override {
    Operand signal = inputs[0];
    // PyTorch leaves out the axis of parts.
    if (signal.rank() == 2) signal.shape.push_back(1);
    ABSL_RETURN_IF_ERROR(CheckSignal(signal));
    const Shape& shape = signal.shape;
    if (shape.size() != 3) {
      return Invalid("the signal ", FormatShape(shape), " must be [batch, sample, part]");
    }
    Transforms result{.outer = shape[0], .input_size = shape[1], .input_parts = shape[2]};
    ABSL_ASSIGN_OR_RETURN(result.frame_step, ReadInt(inputs[1], "frame_step"));
    ABSL_RETURN_IF_ERROR(CheckLength("step between frames", result.frame_step));
    const Operand& window = inputs[2];
    result.length = window.present ? window.count() : shape[1];
    if (inputs[3].present) {
      ABSL_ASSIGN_OR_RETURN(result.length, ReadInt(inputs[3], "frame_length"));
    }
    ABSL_RETURN_IF_ERROR(CheckLength("length of a frame", result.length));
    ABSL_RETURN_IF_ERROR(CheckVector("the window", window, result.length));
    if (window.present) {
      ABSL_RETURN_IF_ERROR(CheckSameType(signal, window));
    }
    if (result.length > shape[1]) {
      return Invalid("the signal ", FormatShape(inputs[0].shape), " is shorter than a frame of ",
                     result.length);
    }
    result.frames = (shape[1] - result.length) / result.frame_step + 1;
    result.output_size = is_one_sided_ ? result.length / 2 + 1 : result.length;
    result.output = {shape[0], result.frames, result.output_size, 2};
    return result;
  }

  bool is_one_sided_;
};

}  // namespace

absl::Status LowerDFT(Lowering& lowering) {
  Attributes& attributes = lowering.attributes;
  ValueId axis = lowering.input(2);
  if (axis == kOmitted) {
    const int64_t stated = lowering.opset() < 20 ? attributes.Int("axis", 1) : -2;
    axis = lowering.graph.AddConstant(Tensor::Scalar(stated));
  }
  return lowering.Emit(
      std::make_shared<DftOp>(attributes.Flag("inverse"), attributes.Flag("onesided")),
      {lowering.input(0), lowering.input(1), axis});
}

absl::Status LowerSTFT(Lowering& lowering) {
  return lowering.Emit(std::make_shared<StftOp>(lowering.attributes.Flag("onesided", true)));
}

}  // namespace octavo
