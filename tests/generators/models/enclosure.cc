#include "tests/generators/models/enclosure.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace octavo::testing {
namespace {

// The relative loss of one rounding to float32.
constexpr double kRounding = 0x1p-24;
// Multiples of one power of two are exact in float32 up to this many of it, with a bit to spare.
constexpr double kExactMultiples = 0x1p23;
constexpr int64_t kMaxCount = 1 << 16;

double GrainOf(double value) {
  double grain = 1;
  while (std::isfinite(value) && value / grain != std::floor(value / grain)) grain /= 2;
  return grain;
}

bool IsPowerOfTwo(const Interval& x) {
  int exponent = 0;
  return x.low == x.high && std::frexp(x.low, &exponent) == 0.5;
}

Enclosure Combine(const Enclosure& a, const Enclosure& b, double grain,
                  Interval (*combine)(const Interval&, const Interval&)) {
  const Shape shape = CommonShape(a.shape, b.shape);
  Enclosure result = Expand(a, shape);
  const bool is_scalar = b.elements.size() == 1;
  const Enclosure other = is_scalar ? b : Expand(b, shape);
  for (size_t i = 0; i < result.elements.size(); ++i) {
    result.elements[i] = combine(result.elements[i], other.elements[is_scalar ? 0 : i]);
  }
  result.grain = grain;
  result.dequantized = false;
  return result;
}

Interval Times(const Interval& a, const Interval& b) {
  const auto [low, high] =
      std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high, std::max(a.terms * b.largest(), a.largest() * b.terms)};
}

}  // namespace

void RequireValid(bool condition, const char* reason) {
  if (!condition) throw NoResult{true, reason};
}

void RequireDefined(bool condition, const char* reason) {
  if (!condition) throw NoResult{false, reason};
}

Interval Interval::Of(double low, double high) { return {low, high, std::max(-low, high)}; }

double Interval::largest() const { return std::max(-low, high); }

Enclosure Enclosure::Make(DataType type, Shape shape, double grain) {
  RequireValid(std::ranges::none_of(shape, [](int64_t size) { return size < 0; }), "negative size");
  RequireDefined(shape.size() <= 6 && ElementCount(shape) <= kMaxCount, "too large to evaluate");
  std::vector<Interval> elements(ElementCount(shape));
  return {type, std::move(shape), std::move(elements), grain};
}

Enclosure Enclosure::Of(const Tensor& tensor) {
  Enclosure result = Make(tensor.type(), tensor.shape());
  Interval* element = result.elements.data();
  if (IsFloat(tensor.type())) {
    for (const double value : tensor.ToFloats()) {
      *element++ = Interval::Of(value, value);
      if (result.grain > 0x1p-40) result.grain = std::min(result.grain, GrainOf(value));
    }
    if (result.grain <= 0x1p-40) result.grain = 0;
  } else {
    for (const int64_t value : tensor.ToInts()) {
      *element++ = Interval::Of(static_cast<double>(value), static_cast<double>(value));
    }
  }
  return result;
}

Shape Enclosure::Ints() const {
  Shape values;
  for (const Interval& element : elements) {
    RequireDefined(element.low == element.high, "an index depends on a rounding");
    values.push_back(static_cast<int64_t>(std::clamp(element.low, -0x1p60, 0x1p60)));
  }
  return values;
}

int64_t Enclosure::Axis(int64_t axis) const {
  RequireValid(axis >= -rank() && axis < rank(), "no such axis");
  return axis < 0 ? axis + rank() : axis;
}

Enclosure Enclosure::As(Shape other) const {
  Enclosure result = Make(type, std::move(other), grain);
  RequireValid(result.elements.size() == elements.size(), "the element counts differ");
  result.elements = elements;
  return result;
}

Enclosure Enclosure::Rounded(double roundings) && {
  for (Interval& x : elements) {
    if (!IsFloat(type)) {
      x.terms = x.largest();
    } else if (x.terms > 0 && std::isfinite(x.terms) &&
               (x.low != x.high || x.terms >= grain * kExactMultiples)) {
      const double loss = roundings * kRounding * x.terms + std::numeric_limits<float>::min();
      x.low -= loss;
      x.high += loss;
    }
  }
  return std::move(*this);
}

void ForEachIndex(const Shape& shape, const std::function<void(const Shape&)>& visit) {
  Shape index(shape.size());
  for (int64_t left = ElementCount(shape); left > 0; --left) {
    visit(index);
    for (size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) index[axis] = 0;
  }
}

int64_t OffsetOf(const Shape& shape, const Shape& index) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + index[axis];
  return offset;
}

Enclosure Select(const Enclosure& x, const Shape& shape,
                 const std::function<bool(Shape&)>& source) {
  Enclosure result = Enclosure::Make(x.type, shape, x.grain);
  Interval* element = result.elements.data();
  Shape from;
  ForEachIndex(shape, [&](const Shape& index) {
    from = index;
    *element++ = source(from) ? x.elements[OffsetOf(x.shape, from)] : Interval();
  });
  return result;
}

Shape CommonShape(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  for (size_t axis = 0; axis < a.size(); ++axis) {
    RequireValid(a[axis] == b[axis] || a[axis] == 1 || b[axis] == 1, "shapes do not broadcast");
    if (a[axis] == 1) a[axis] = b[axis];
  }
  return a;
}

Enclosure Expand(const Enclosure& x, const Shape& shape) {
  if (x.shape == shape) return x;
  return Select(x, CommonShape(x.shape, shape), [&](Shape& index) {
    index.erase(index.begin(), index.end() - x.rank());
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (x.shape[axis] == 1) index[axis] = 0;
    }
    return true;
  });
}

// A fused step may bring each operand to the units of its output before it combines them. With the
// operation itself, that makes three roundings.
Enclosure operator+(const Enclosure& a, const Enclosure& b) {
  return Combine(a, b, std::min(a.grain, b.grain),
                 [](const Interval& x, const Interval& y) {
                   return Interval{x.low + y.low, x.high + y.high, x.terms + y.terms};
                 })
      .Rounded(3);
}

Enclosure operator-(const Enclosure& a, const Enclosure& b) {
  Enclosure negated = b;
  for (Interval& x : negated.elements) x = {-x.high, -x.low, x.terms};
  return a + negated;
}

Enclosure operator*(const Enclosure& a, const Enclosure& b) {
  return Combine(a, b, a.grain * b.grain, Times).Rounded(3);
}

Enclosure operator/(const Enclosure& a, const Enclosure& b) {
  Enclosure inverse = b;
  double grain = 1;
  for (Interval& x : inverse.elements) {
    RequireDefined(x.low > 0 || x.high < 0, "a divisor may be zero");
    grain = IsPowerOfTwo(x) ? std::min(grain, 1 / x.low) : 0;
    x = Interval::Of(1 / x.high, 1 / x.low);
  }
  if (IsFloat(a.type))
    return Combine(a, inverse, a.grain * grain, Times).Rounded(grain > 0 ? 0 : 3);
  return Combine(a, b, 1, [](const Interval& x, const Interval& y) {
    return Interval::Of(std::trunc(x.low / y.low), std::trunc(x.high / y.low));
  });
}

Enclosure Min(const Enclosure& a, const Enclosure& b) {
  return Combine(a, b, std::min(a.grain, b.grain), [](const Interval& x, const Interval& y) {
    if (x.high < y.low || y.high < x.low) return x.low < y.low ? x : y;
    return Interval{std::min(x.low, y.low), std::min(x.high, y.high), std::max(x.terms, y.terms)};
  });
}

Enclosure Max(const Enclosure& a, const Enclosure& b) {
  return Combine(a, b, std::min(a.grain, b.grain), [](const Interval& x, const Interval& y) {
    if (x.high < y.low || y.high < x.low) return x.low > y.low ? x : y;
    return Interval{std::max(x.low, y.low), std::max(x.high, y.high), std::max(x.terms, y.terms)};
  });
}

Enclosure Rising(Enclosure x, double (*function)(double), double error) {
  for (Interval& element : x.elements) {
    element = Interval::Of(function(element.low) - error, function(element.high) + error);
  }
  x.grain = 0;
  x.dequantized = false;
  return x;
}

Enclosure Cast(Enclosure x, DataType type) {
  if (x.type == type) return x;
  if (type == DataType::kBool) {
    for (Interval& element : x.elements) {
      RequireDefined(element.low == element.high, "a condition depends on a rounding");
      element = element.low == 0 ? Interval() : Interval::Of(1, 1);
    }
  } else if (!IsFloat(type)) {
    x = Rising(std::move(x), [](double value) { return std::trunc(value); }, 0);
  }
  x.type = type;
  x.grain = 1;
  return std::move(x).Rounded(1);
}

}  // namespace octavo::testing
