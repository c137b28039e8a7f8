// A float32 convolution, transposed convolution or matrix product, bound to its shapes. Immutable:
// copies share one primitive, which several threads may run at once.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/float_epilogue.h"
#include "kernels/shape.h"
#include "kernels/window.h"

namespace octavo::onednn {

// Of channels-last tensors. Weights are laid out as ONNX has them.
struct FloatConvShape {
  int64_t batch = 1;
  int64_t groups = 1;
  int64_t input_channels = 1;
  int64_t output_channels = 1;
  // If transposed, `input` and `output` are still this operator's own, and each input position
  // adds to the outputs that a convolution's output would read.
  Window window;
  bool transposed = false;
};

class FloatProduct {
 public:
  struct Options {
    FloatEpilogue epilogue;
    bool has_bias = false;
    bool has_residual = false;
    // Whether packing is paid once. If not, weights stay plain wherever that is fast.
    bool constant_weights = false;
  };

  struct Arguments {
    const float* input = nullptr;
    // Packed, unless packed_bytes() is 0.
    const void* weights = nullptr;
    const float* bias = nullptr;
    const float* residual = nullptr;
    float* output = nullptr;
    void* scratch = nullptr;
  };

  // No tensor may be empty.
  static absl::StatusOr<FloatProduct> Conv(const FloatConvShape& shape, const Options& options);
  // The three shapes have one rank, at least 2; leading axes of size 1 broadcast.
  static absl::StatusOr<FloatProduct> MatMul(const Shape& left, const Shape& right,
                                             const Shape& output, const Options& options);

  // 0 if the weights serve as they are.
  size_t packed_bytes() const;
  // Equal for products that pack the same weights into the same bytes.
  std::string packing() const;
  absl::Status Pack(const float* weights, void* packed) const;

  size_t scratch_bytes() const;
  std::string implementation() const;
  absl::Status Run(const Arguments& arguments) const;

 private:
  struct State;
  explicit FloatProduct(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace octavo::onednn
