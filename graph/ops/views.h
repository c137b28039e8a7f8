// Operators that give their input's bytes another shape.
#pragma once

#include <functional>
#include <string_view>

#include "graph/op.h"

namespace octavo {

// Gives a shape with as many elements as input 0. Input 1, if present, is constant.
using ShapeRule = std::function<absl::StatusOr<Shape>(const Operands&)>;

// `name` must be a literal.
OpPtr MakeViewOp(std::string_view name, ShapeRule rule);

}  // namespace octavo
