#include "kernels/reference/float_product.h"

#include "kernels/broadcast_index.h"
#include "kernels/reference/window_taps.h"

namespace octavo::reference {
namespace {

Tensor Rounded(Shape shape, const std::vector<double>& sums) {
  return Tensor::Of(std::move(shape), std::vector<float>(sums.begin(), sums.end()));
}

// Calls visit(input index, weight index, output index) for each product of a convolution.
void ForEachProduct(int64_t batch, int64_t groups, const Shape& weights, const Window& window,
                    absl::FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  const int64_t positions = window.output_positions();
  for (int64_t output = 0; output < batch * weights[0] * positions; ++output) {
    const int64_t filter = output / positions % weights[0];
    const int64_t group = output / positions / (weights[0] / groups);
    ForEachTap(window, output % positions, [&](int64_t tap, int64_t position) {
      for (int64_t channel = 0; channel < weights[1]; ++channel) {
        visit((group * weights[1] + channel) * window.input_positions() + position,
              (filter * weights[1] + channel) * window.taps() + tap, output);
      }
    });
  }
}

}  // namespace

Tensor FloatConv(const Tensor& input, const Tensor& weights, const Tensor* bias,
                 const Window& window) {
  Shape shape = window.OutputShape();
  shape.insert(shape.begin(), {input.shape()[0], weights.shape()[0]});
  std::vector<double> sums(ElementCount(shape));
  for (size_t i = 0; bias != nullptr && i < sums.size(); ++i) {
    sums[i] = bias->data<float>()[i / window.output_positions() % shape[1]];
  }
  ForEachProduct(shape[0], input.shape()[1] / weights.shape()[1], weights.shape(), window,
                 [&](int64_t x, int64_t w, int64_t y) {
                   sums[y] += double{input.data<float>()[x]} * weights.data<float>()[w];
                 });
  return Rounded(shape, sums);
}

Tensor FloatConvTranspose(const Tensor& input, const Tensor& weights, int64_t groups,
                          const Window& window) {
  Shape shape = {input.shape()[0], weights.shape()[1] * groups};
  for (const WindowAxis& axis : std::span(window.axes).last(window.rank)) {
    shape.push_back(axis.input);
  }
  std::vector<double> sums(ElementCount(shape));
  ForEachProduct(shape[0], groups, weights.shape(), window, [&](int64_t y, int64_t w, int64_t x) {
    sums[y] += double{input.data<float>()[x]} * weights.data<float>()[w];
  });
  return Rounded(shape, sums);
}

Tensor FloatMatMul(const Tensor& left, const Tensor& right) {
  const size_t axes = left.shape().size() - 2;
  const auto left_stack = std::span(left.shape()).first(axes);
  const auto right_stack = std::span(right.shape()).first(axes);
  const Shape stack = *Broadcast(left_stack, right_stack);
  const int64_t rows = left.shape()[axes];
  const int64_t depth = left.shape().back();
  const int64_t columns = right.shape().back();
  std::vector<double> sums(ElementCount(stack) * rows * columns);
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    const int64_t matrix = i / columns / rows;
    const int64_t row = BroadcastIndex(left_stack, stack, matrix) * rows + i / columns % rows;
    const int64_t top = BroadcastIndex(right_stack, stack, matrix) * depth;
    for (int64_t k = 0; k < depth; ++k) {
      sums[i] += double{left.data<float>()[row * depth + k]} *
                 right.data<float>()[(top + k) * columns + i % columns];
    }
  }
  Shape shape = stack;
  shape.insert(shape.end(), {rows, columns});
  return Rounded(shape, sums);
}

}  // namespace octavo::reference
