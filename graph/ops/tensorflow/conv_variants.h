// What TensorFlow's convolutions can do and ONNX's cannot, built around IntegerProductOp.
#pragma once

#include <cstdint>
#include <utility>

#include "graph/op.h"
#include "graph/ops/integer_product.h"

namespace octavo {

// Spreads a tensor out: index i along an axis moves to i times that axis's factor. Every byte of
// the holes is `filler`.
class DilateOp final : public Op {
 public:
  // One factor for each axis, from 1 to 2^31 - 1.
  DilateOp(Shape factors, int8_t filler) : factors_(std::move(factors)), filler_(filler) {}

  std::string_view name() const override { return "Dilate"; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  Shape factors_;
  int8_t filler_;
};

// Takes a convolution of the whole batch, [N, O, spatial...], and keeps for channel block b of
// `groups` only the entries of batch block b. Gives [N / groups, O, spatial...].
class SelectBatchGroupsOp final : public Op {
 public:
  explicit SelectBatchGroupsOp(int64_t groups) : groups_(groups) {}

  std::string_view name() const override { return "SelectBatchGroups"; }
  OpTraits traits() const override { return {.layout = Layout::kChannelsLast}; }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  int64_t groups_;
};

// An integer convolution whose number of groups is the input's depth over the weights'.
class DepthGroupedConvOp final : public Op {
 public:
  DepthGroupedConvOp(WindowAttributes window, Epilogue epilogue)
      : window_(std::move(window)), epilogue_(std::move(epilogue)) {}

  std::string_view name() const override { return "IntegerConv2D"; }
  OpTraits traits() const override { return Product(1, 1).traits(); }
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  IntegerProductOp Product(int64_t input_depth, int64_t weight_depth) const;

  WindowAttributes window_;
  Epilogue epilogue_;
};

}  // namespace octavo
