#include "graph/ops/tensorflow/conv_variants.h"

#include <algorithm>
#include <cstring>

namespace octavo {

absl::StatusOr<TensorInfos> DilateOp::Infer(const Operands& inputs) const {
  TensorInfo output = inputs[0];
  for (size_t axis = 0; axis < output.rank(); ++axis) {
    int64_t& size = output.shape[axis];
    if (size > kMaxElements / factors_[axis]) {
      return Invalid("dilation ", factors_[axis], " takes an axis of size ", size,
                     " past the limit of ", kMaxElements, " elements");
    }
    if (size > 0) size = (size - 1) * factors_[axis] + 1;
  }
  return TensorInfos{std::move(output)};
}

absl::StatusOr<Kernel> DilateOp::Compile(const CompileArgs& args) const {
  // The trailing axes that keep their size move as one block.
  Shape shape = args.inputs[0].shape;
  size_t block = ElementSize(args.inputs[0].type);
  while (!shape.empty() && shape.back() == args.outputs[0].shape[shape.size() - 1]) {
    block *= shape.back();
    shape.pop_back();
  }
  Shape steps = Strides(std::span(args.outputs[0].shape).first(shape.size()));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) steps[axis] *= factors_[axis];
  }
  return Kernel{.run = [shape, steps, block, filler = filler_,
                        bytes = args.outputs[0].bytes()](const RunArgs& io) {
    std::memset(io.output(), filler, bytes);
    for (int64_t from = 0, blocks = ElementCount(shape); from < blocks; ++from) {
      int64_t to = 0;
      for (int64_t axis = std::ssize(shape) - 1, rest = from; axis >= 0; rest /= shape[axis--]) {
        to += rest % shape[axis] * steps[axis];
      }
      std::memcpy(io.output() + to * block, io.input(0) + from * block, block);
    }
    return absl::OkStatus();
  }};
}

absl::StatusOr<TensorInfos> SelectBatchGroupsOp::Infer(const Operands& inputs) const {
  TensorInfo output = inputs[0];
  if (output.shape[0] % groups_ != 0 || output.shape[1] % groups_ != 0) {
    return Invalid("batch_group_count is ", groups_, ", but must divide the batch of ",
                   output.shape[0], " and the ", output.shape[1], " output features");
  }
  output.shape[0] /= groups_;
  return TensorInfos{std::move(output)};
}

absl::StatusOr<Kernel> SelectBatchGroupsOp::Compile(const CompileArgs& args) const {
  const TensorInfo& output = args.outputs[0];
  const size_t block = output.shape.back() / groups_ * ElementSize(output.type);
  return Kernel{.run = [groups = groups_, block, bytes = output.bytes()](const RunArgs& io) {
    for (size_t at = 0, index = 0; at < bytes; at += block, ++index) {
      std::memcpy(io.output() + at, io.input(0) + index % groups * bytes + at, block);
    }
    return absl::OkStatus();
  }};
}

IntegerProductOp DepthGroupedConvOp::Product(int64_t input_depth, int64_t weight_depth) const {
  const int64_t groups = weight_depth == 0 ? 1 : std::max<int64_t>(input_depth / weight_depth, 1);
  return {ConvAttributes{.window = window_, .groups = groups}, epilogue_};
}

absl::StatusOr<TensorInfos> DepthGroupedConvOp::Infer(const Operands& inputs) const {
  return Product(inputs[0].shape[1], inputs[1].shape[1]).Infer(inputs);
}

absl::StatusOr<Kernel> DepthGroupedConvOp::Compile(const CompileArgs& args) const {
  const bool weights_reordered = Contains(traits().data_inputs, IntegerProductOp::kWeights);
  const Shape& weights = args.inputs[1].shape;
  return Product(args.inputs[0].shape.back(), weights_reordered ? weights.back() : weights[1])
      .Compile(args);
}

}  // namespace octavo
