// The lowering of each family of operators. Each returns the operator's outputs.
#pragma once

#include <optional>

#include "server/operators/operation_builder.h"

namespace octavo {

using Lowered = absl::StatusOr<Symbols>;

// lower_uniform.cc
Lowered LowerUniformQuantize(OperationBuilder& builder, const v1::UniformQuantize& call);
Lowered LowerUniformDequantize(OperationBuilder& builder, const v1::UniformDequantize& call);
Lowered LowerUniformRequantize(OperationBuilder& builder, const v1::UniformRequantize& call);
Lowered LowerUniformAdd(OperationBuilder& builder, const v1::UniformAdd& call);
Lowered LowerUniformClip(OperationBuilder& builder, const v1::UniformClip& call);

// lower_uniform_products.cc
Lowered LowerUniformDot(OperationBuilder& builder, const v1::UniformDot& call, bool hybrid);
Lowered LowerUniformConvolution(OperationBuilder& builder, const v1::UniformConvolution& call,
                                bool hybrid);

// What the name of a fused operator says.
struct FusedForm {
  DataType output = DataType::kInt32;
  bool relu = false;
  bool takes_integer_bias = false;
  std::optional<DataType> summand;
};

// lower_ranges.cc
Lowered LowerRangeQuantize(OperationBuilder& builder, const v1::RangeQuantize& call);
Lowered LowerRangeDequantize(OperationBuilder& builder, const v1::RangeDequantize& call);

// lower_fused.cc
Lowered LowerFusedMatMul(OperationBuilder& builder, const v1::FusedMatMul& call,
                         const FusedForm& form);
Lowered LowerFusedConv2D(OperationBuilder& builder, const v1::FusedConv2D& call,
                         const FusedForm& form);

// lower_linear.cc. `requantizes` selects the QLinear form.
Lowered LowerLinearConv(OperationBuilder& builder, const v1::LinearConv& call, bool requantizes);
Lowered LowerLinearMatMul(OperationBuilder& builder, const v1::LinearMatMul& call,
                          bool requantizes);
Lowered LowerLinearQuantize(OperationBuilder& builder, const v1::LinearConversion& call);
Lowered LowerLinearDequantize(OperationBuilder& builder, const v1::LinearConversion& call);
Lowered LowerLinearDynamicQuantize(OperationBuilder& builder, const v1::LinearConversion& call);

}  // namespace octavo
