#include "tests/kernels/product_case.h"

#include "kernels/errors.h"
#include "kernels/onednn/isa.h"
#include "kernels/reference/product.h"

namespace octavo::testing {
namespace {

DataType RandomType(Random& random) { return random.Pick({DataType::kUint8, DataType::kInt8}); }

}  // namespace

ProductCase::ProductCase(Random& random, const ProductShape& shape)
    : shape(shape),
      input(random.EightBit({RandomType(random), {shape.input_count()}})),
      weights(random.EightBit({RandomType(random), {shape.depth(), shape.channels()}})) {
  onednn::DetectIsa();
  input_zero_points.resize(random.Pick<int64_t>({0, 1, 1, shape.batch}));
  for (uint8_t& zero : input_zero_points)
    zero = random.Pick<int64_t>({0, 128, 255, random.Int(0, 255)});
  weight_zero_points.resize(random.Pick<int64_t>({0, 0, 1, shape.channels()}));
  for (int32_t& zero : weight_zero_points) zero = random.Int(0, 255) - SignFlip(weights.type());
  integer_bias.resize(random.Pick<int64_t>({0, 1, shape.channels()}));
  for (int32_t& value : integer_bias) value = random.Int(-50000, 50000);
}

Tensor ProductCase::Output() const {
  return Tensor::Allocate({epilogue.output.type, {shape.positions(), shape.channels()}});
}

product::Part ProductCase::PartFor(Tensor& output) const {
  return {&shape,
          &epilogue,
          {input.type(), input.data(), input_zero_points, input_scales, integer_bias, scales, bias,
           residual ? residual->data() : nullptr, output.mutable_data(), stop}};
}

product::PackedWeights ProductCase::Pack(const product::SumKernel* forced) const {
  return {shape, weights, weight_zero_points, {forced}};
}

absl::StatusOr<Tensor> ProductCase::Run(const product::SumKernel* forced) const {
  Tensor output = Output();
  const product::Part part = PartFor(output);
  Workspace workspace;
  ABSL_RETURN_IF_ERROR(product::Run(Pack(forced), {&part, 1}, workspace));
  return output;
}

absl::StatusOr<Tensor> ProductCase::Reference() const {
  Tensor output = Output();
  ABSL_RETURN_IF_ERROR(
      reference::IntegerProduct(shape, {weights.type(), weights.data(), weight_zero_points},
                                PartFor(output).operands, epilogue));
  return output;
}

ProductShape MatrixShape(int64_t rows, int64_t depth, int64_t columns) {
  return {.batch = rows, .group_inputs = depth, .group_outputs = columns};
}

ProductShape ImageShape(int64_t size, int64_t inputs, int64_t outputs, int64_t kernel,
                        int64_t stride, int64_t groups) {
  const WindowAttributes attributes{.strides = {stride, stride}, .padding = Padding::kSameLower};
  return {1, *ResolveWindow(attributes, Shape{size, size}, Shape{kernel, kernel}), groups,
          inputs / groups, outputs / groups};
}

ProductShape RandomShape(Random& random) {
  const auto awkward = [&] {
    return random.Pick<int64_t>({1, 2, 3, 7, 8, 15, 16, 17, 31, 33, 64});
  };
  if (random.OneIn(4)) {
    return MatrixShape(random.Pick<int64_t>({awkward(), 300}),
                       random.Pick<int64_t>({awkward(), awkward(), 600}), awkward());
  }
  while (true) {
    WindowAttributes attributes;
    Shape input;
    Shape kernel;
    const int64_t rank = random.Pick({1, 2, 2, 2, 3});
    const bool is_three_by_three = rank == 2 && random.OneIn(3);
    for (int axis = 0; axis < rank; ++axis) {
      input.push_back(random.Int(1, rank == 1 ? 900 : rank == 2 ? 30 : 8));
      kernel.push_back(is_three_by_three ? 3 : random.Pick({1, 1, 2, 3, 5}));
      attributes.strides.push_back(is_three_by_three ? 1 : random.Pick({1, 1, 2, 3}));
      attributes.dilations.push_back(is_three_by_three ? 1 : random.Pick({1, 1, 2, 3}));
      attributes.pads_before.push_back(random.Pick({0, 0, 1, 4}));
      attributes.pads_after.push_back(random.Pick({0, 0, 1, 4}));
    }
    const absl::StatusOr<Window> window = ResolveWindow(attributes, input, kernel);
    if (!window.ok()) continue;
    ProductShape shape{random.Int(1, 3), *window, random.Pick({1, 1, 1, 2, 3}), awkward(),
                       awkward()};
    if (random.OneIn(4)) shape = {shape.batch, *window, awkward(), 1, random.Pick({1, 1, 1, 2})};
    if (shape.positions() * shape.channels() * (shape.depth() + 8 * window->taps()) < 6'000'000) {
      return shape;
    }
  }
}

Quantization RandomFormat(Random& random, float scale) {
  const DataType type = RandomType(random);
  return {
      type, scale * random.Float(0.5, 2),
      static_cast<int32_t>(random.Pick<int64_t>({0, 128, random.Int(0, 255)}) - SignFlip(type))};
}

}  // namespace octavo::testing
