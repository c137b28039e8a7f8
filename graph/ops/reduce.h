// ONNX's Reduce operators. Input 1, if present, holds the axes.
//
// The op always keeps reduced axes, at size 1, so that it can run in any layout. With keepdims=0 a
// view named "DropAxes" follows it.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/op.h"

namespace octavo {

class ReduceOp final : public Op {
 public:
  enum class Kind : uint8_t {
    kL1,
    kL2,
    kLogSum,
    kLogSumExp,
    kMax,
    kMean,
    kMin,
    kProd,
    kSum,
    kSumSquare
  };

  // With no axes it reduces over all, or over none if `noop_without_axes`.
  ReduceOp(Kind kind, bool noop_without_axes)
      : kind_(kind), noop_without_axes_(noop_without_axes) {}

  // The axes of input 0 that are reduced: non-negative, and ascending.
  absl::StatusOr<std::vector<int>> Axes(const Operands& inputs) const;

  std::string_view name() const override;
  OpTraits traits() const override;
  absl::StatusOr<TensorInfos> Infer(const Operands& inputs) const override;
  absl::StatusOr<Kernel> Compile(const CompileArgs& args) const override;

 private:
  Kind kind_;
  bool noop_without_axes_;
};

}  // namespace octavo
