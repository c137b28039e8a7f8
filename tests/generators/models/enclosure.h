// Tensors of intervals, which hold every answer that a right engine may give.
//
// One rounding that falls the other way can grow through the layers after it, so no fixed tolerance
// suits a random graph. Instead each operator widens its result by what float32 may lose in it, in
// any order of evaluation. Integer arithmetic loses nothing. A quantized element therefore has one
// right value, unless the real number behind it lies within that loss of a tie. Where scales are
// powers of two float32 loses nothing either, and even ties have one right value.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "kernels/tensor.h"

namespace octavo::testing {

// Thrown where an operator has no result, and caught by whoever walks the graph.
struct NoResult {
  // Whether ONNX forbids the operands, rather than leaving the result open.
  bool invalid;
  std::string reason;
};
void RequireValid(bool condition, const char* reason);
void RequireDefined(bool condition, const char* reason);

struct Interval {
  double low = 0;
  double high = 0;
  // The sum of the magnitudes of the element's terms. Fusion may round the terms one by one, so
  // losses are relative to this and not to the element.
  double terms = 0;

  static Interval Of(double low, double high);
  double largest() const;
};

struct Enclosure {
  DataType type = DataType::kFloat32;
  Shape shape;
  std::vector<Interval> elements;
  // A power of two that divides every term, or 0.
  double grain = 1;
  // Straight from an 8-bit DequantizeLinear, so a fused product sums it as integers.
  bool dequantized = false;

  // Of zeros.
  static Enclosure Make(DataType type, Shape shape, double grain = 1);
  static Enclosure Of(const Tensor& tensor);
  static Enclosure Real(float value) { return Of(Tensor::Scalar(value)); }

  int64_t rank() const { return std::ssize(shape); }
  // The elements, which must have one value each.
  Shape Ints() const;
  // Resolves an axis that may count from the end.
  int64_t Axis(int64_t axis) const;
  // The same elements under another shape.
  Enclosure As(Shape other) const;
  // Allows each float element that many roundings, unless it and its terms fit float32 exactly.
  Enclosure Rounded(double roundings) &&;
};

// Calls `visit` with each index of `shape`, in row-major order.
void ForEachIndex(const Shape& shape, const std::function<void(const Shape&)>& visit);
int64_t OffsetOf(const Shape& shape, const Shape& index);

// A tensor of `shape` made of elements of `x`. `source` turns an index into one of `x`, or returns
// false for a zero.
Enclosure Select(const Enclosure& x, const Shape& shape, const std::function<bool(Shape&)>& source);
Shape CommonShape(Shape a, Shape b);
Enclosure Expand(const Enclosure& x, const Shape& shape);

// These broadcast.
Enclosure operator+(const Enclosure& a, const Enclosure& b);
Enclosure operator-(const Enclosure& a, const Enclosure& b);
Enclosure operator*(const Enclosure& a, const Enclosure& b);
Enclosure operator/(const Enclosure& a, const Enclosure& b);
Enclosure Min(const Enclosure& a, const Enclosure& b);
Enclosure Max(const Enclosure& a, const Enclosure& b);

// A function that never falls, which engines compute to within `error`.
Enclosure Rising(Enclosure x, double (*function)(double), double error);
Enclosure Cast(Enclosure x, DataType type);

}  // namespace octavo::testing
