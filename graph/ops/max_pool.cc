// ONNX's MaxPool and GlobalMaxPool.
#include "graph/ops/pool_attributes.h"
#include "graph/ops/registry.h"
#include "kernels/cpu/pool.h"
#include "kernels/stop_pacer.h"

namespace octavo {
namespace {

absl::StatusOr<TensorInfo> InferMaximum(const PoolAttributes& attributes, const Operand& input) {
  if (input.type != DataType::kFloat32 && !IsEightBit(input.type)) {
    return Unsupported("type ", input.type, " is not supported; use float32, uint8 or int8");
  }
  ABSL_ASSIGN_OR_RETURN(Shape shape, attributes.OutputShape(input.shape));
  return TensorInfo{input.type, std::move(shape)};
}

class MaxPoolOp final : public Op {
 public:
  explicit MaxPoolOp(PoolAttributes attributes) : attributes_(std::move(attributes)) {}

  std::string_view name() const override {
    return attributes_.global() ? "GlobalMaxPool" : "MaxPool";
  }
  OpTraits traits() const override {
    return {.layout = Layout::kChannelsLast, .selects_elements = true};
  }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(TensorInfo output, InferMaximum(attributes_, inputs[0]));
    return TensorInfos{std::move(output)};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    ABSL_ASSIGN_OR_RETURN(const PoolShape shape,
                          attributes_.Resolve(Permute(args.inputs[0].shape, Inverse(args.order))));
    return Kernel{.run =
                      [shape, type = args.inputs[0].type](const RunArgs& run) {
                        cpu::MaxPool(shape, type, run.input(0), run.output(), run.stop);
                        return absl::OkStatus();
                      },
                  .implementation = "vector loop"};
  }

 private:
  PoolAttributes attributes_;
};

// Over [batch, channel, spatial...]. The first maximum wins, and a window of padding gives -1.
template <typename T>
void FindMaxima(const PoolShape& shape, bool column_major, const T* input, int64_t* indices,
                const Stop* stop) {
  // Each tap takes several divisions.
  constexpr int64_t kWorkPerTap = 16;
  StopPacer pacer(stop);
  const auto& [depth, height, width] = shape.window.axes;
  const int64_t outputs = shape.window.output_positions();
  for (int64_t i = 0; i < shape.batch * shape.channels * outputs; ++i) {
    const int64_t plane = i / outputs * shape.window.input_positions();
    const TapRange z = TapsAt(depth, i / width.output / height.output % depth.output);
    const TapRange y = TapsAt(height, i / width.output % height.output);
    const TapRange x = TapsAt(width, i % width.output);
    if (!pacer.Allows(kWorkPerTap * z.count * y.count * x.count)) return;
    T best{};
    indices[i] = -1;
    for (int64_t tap = 0; tap < z.count * y.count * x.count; ++tap) {
      const int64_t d = z.first + tap / x.count / y.count * depth.dilation;
      const int64_t h = y.first + tap / x.count % y.count * height.dilation;
      const int64_t w = x.first + tap % x.count * width.dilation;
      const int64_t index = plane + (d * height.input + h) * width.input + w;
      if (tap > 0 && !(input[index] > best)) continue;
      best = input[index];
      indices[i] = column_major ? plane + (w * height.input + h) * depth.input + d : index;
    }
  }
}

// MaxPool's second output, which few models ask for: where in the input each maximum lies.
class MaxPoolIndicesOp final : public Op {
 public:
  MaxPoolIndicesOp(PoolAttributes attributes, bool column_major)
      : attributes_(std::move(attributes)), column_major_(column_major) {}

  std::string_view name() const override { return "MaxPoolIndices"; }

  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override {
    ABSL_ASSIGN_OR_RETURN(TensorInfo output, InferMaximum(attributes_, inputs[0]));
    return TensorInfos{{DataType::kInt64, std::move(output.shape)}};
  }

  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override {
    const TensorInfo input = args.inputs[0];
    ABSL_ASSIGN_OR_RETURN(const PoolShape shape, attributes_.Resolve(input.shape));
    return Kernel{.run = [shape, input, column_major = column_major_](const RunArgs& run) {
      if (input.type == DataType::kFloat32) {
        FindMaxima(shape, column_major, run.input<float>(0), run.output<int64_t>(), run.stop);
      } else if (input.type == DataType::kUint8) {
        FindMaxima(shape, column_major, run.input<uint8_t>(0), run.output<int64_t>(), run.stop);
      } else {
        FindMaxima(shape, column_major, run.input<int8_t>(0), run.output<int64_t>(), run.stop);
      }
      return absl::OkStatus();
    }};
  }

 private:
  PoolAttributes attributes_;
  bool column_major_;
};

}  // namespace

absl::Status LowerMaxPool(Lowering& lowering) {
  ABSL_ASSIGN_OR_RETURN(const PoolAttributes attributes, ReadPoolAttributes(lowering.attributes));
  const bool column_major = lowering.attributes.Flag("storage_order");
  lowering.results = {lowering.Add(std::make_shared<MaxPoolOp>(attributes), {lowering.input(0)})};
  if (lowering.call.outputs > 1) {
    lowering.results.push_back(lowering.Add(
        std::make_shared<MaxPoolIndicesOp>(attributes, column_major), {lowering.input(0)}));
  }
  return absl::OkStatus();
}

absl::Status LowerGlobalMaxPool(Lowering& lowering) {
  return lowering.Emit(std::make_shared<MaxPoolOp>(PoolAttributes()));
}

}  // namespace octavo
