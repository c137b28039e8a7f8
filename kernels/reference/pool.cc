#include "kernels/reference/pool.h"

#include <algorithm>
#include <limits>

#include "kernels/reference/window_taps.h"

namespace octavo::reference {
namespace {

// `reduce` takes the values in a window, and its size with the padding.
Tensor Pool(const Tensor& input, const Window& window,
            absl::FunctionRef<double(const std::vector<float>&, int64_t)> reduce) {
  Shape shape = window.OutputShape();
  shape.insert(shape.begin(), {input.shape()[0], input.shape()[1]});
  Tensor output = Tensor::Allocate({DataType::kFloat32, shape});
  const std::vector<float> values = input.ToFloats();
  for (int64_t i = 0; i < output.count(); ++i) {
    const int64_t plane = i / window.output_positions() * window.input_positions();
    std::vector<float> seen;
    const int64_t padded =
        ForEachTap(window, i % window.output_positions(),
                   [&](int64_t, int64_t position) { seen.push_back(values[plane + position]); });
    output.mutable_data<float>()[i] = static_cast<float>(reduce(seen, padded));
  }
  return output;
}

}  // namespace

Tensor MaxPool(const Tensor& input, const Window& window) {
  return Pool(input, window, [](const std::vector<float>& seen, int64_t) {
    return seen.empty() ? -std::numeric_limits<float>::infinity() : std::ranges::max(seen);
  });
}

Tensor AveragePool(const Tensor& input, const Window& window, bool counts_padding) {
  return Pool(input, window, [&](const std::vector<float>& seen, int64_t padded) {
    double sum = 0;
    for (const float value : seen) sum += value;
    return seen.empty() ? 0 : sum / static_cast<double>(counts_padding ? padded : std::ssize(seen));
  });
}

}  // namespace octavo::reference
