#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "tests/generators/models/reference.h"

namespace octavo::testing {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Multiply-adds, which keeps each evaluation to a millisecond or so.
constexpr int64_t kMaxWork = 1 << 19;

// A sum of products. Doubles hold those of integers exactly.
class Dot {
 public:
  void Add(const Interval& a, const Interval& b) {
    const double middle_a = (a.low + a.high) / 2;
    const double middle_b = (b.low + b.high) / 2;
    const double reach_a = a.high - middle_a;
    const double reach_b = b.high - middle_b;
    const double largest_b = std::abs(middle_b) + reach_b;
    middle_ += middle_a * middle_b;
    reach_ += std::abs(middle_a) * reach_b + reach_a * largest_b;
    terms_ += (std::abs(middle_a) + reach_a) * largest_b;
  }
  Interval total() const { return {middle_ - reach_, middle_ + reach_, terms_}; }

 private:
  double middle_ = 0;
  double reach_ = 0;
  double terms_ = 0;
};

Enclosure MakeSums(const Enclosure& a, const Enclosure& b, const Shape& shape, int64_t depth) {
  RequireDefined(ElementCount(shape) * depth <= kMaxWork, "too large to evaluate");
  return Enclosure::Make(IsFloat(a.type) ? a.type : DataType::kInt32, shape, a.grain * b.grain);
}

// In float32 a term is rounded once as a product, and once for each sum that it enters. An exact
// sum is rounded once, on its way to float32.
Enclosure FinishSums(Enclosure sums, int64_t depth, bool exact) {
  return std::move(sums).Rounded(exact ? 1 : static_cast<double>(depth + 1));
}

struct Tap {
  int64_t kernel;
  int64_t input;
};

struct Place {
  std::vector<Tap> taps;
  // Those that fall on the input or its stated padding.
  int64_t padded_taps = 0;
};

struct Windows {
  // Of the result, with the input's channels.
  Shape shape;
  std::vector<Place> places;
};

Windows FindWindows(const Operation& in, const Enclosure& x, const Shape& kernel) {
  const size_t rank = kernel.size();
  RequireValid(x.shape.size() == rank + 2, "the ranks differ");
  const Shape input(x.shape.begin() + 2, x.shape.end());
  RequireDefined(ElementCount(input) > 0, "there are no positions");
  const Shape strides = in.Attribute("strides", Shape(rank, 1));
  const Shape dilations = in.Attribute("dilations", Shape(rank, 1));
  const std::string auto_pad = in.Attribute("auto_pad", std::string());
  const bool ceil_mode = in.Int("ceil_mode", 0) != 0;
  Shape pads = in.Attribute("pads", Shape(2 * rank, 0));
  Shape output(rank);
  for (size_t i = 0; i < rank; ++i) {
    const int64_t span = (kernel[i] - 1) * dilations[i] + 1;
    if (auto_pad.starts_with("SAME")) {
      const int64_t last = (input[i] - 1) / strides[i] * strides[i];
      const int64_t total = std::max<int64_t>(last + span - input[i], 0);
      pads[i] = (total + (auto_pad == "SAME_LOWER" ? 1 : 0)) / 2;
      pads[rank + i] = total - pads[i];
    }
    const int64_t room = pads[i] + input[i] + pads[rank + i] - span;
    RequireValid(room >= -strides[i], "the kernel is wider than the input");
    RequireDefined(room >= 0, "the kernel is wider than the input");
    output[i] = room / strides[i] + 1;
    if (ceil_mode && room % strides[i] != 0 && output[i] * strides[i] < pads[i] + input[i]) {
      ++output[i];
    }
  }

  Windows windows{{x.shape[0], x.shape[1]}};
  windows.shape.insert(windows.shape.end(), output.begin(), output.end());
  RequireDefined(ElementCount(output) * ElementCount(kernel) <= kMaxWork, "too large to evaluate");
  Shape at(rank);
  ForEachIndex(output, [&](const Shape& position) {
    Place& place = windows.places.emplace_back();
    ForEachIndex(kernel, [&](const Shape& tap) {
      bool inside = true;
      for (size_t i = 0; i < rank; ++i) {
        at[i] = position[i] * strides[i] + tap[i] * dilations[i] - pads[i];
        if (at[i] >= input[i] + pads[rank + i]) return;
        inside &= at[i] >= 0 && at[i] < input[i];
      }
      ++place.padded_taps;
      if (inside) place.taps.push_back({OffsetOf(kernel, tap), OffsetOf(input, at)});
    });
  });
  return windows;
}

using Fold = void (*)(Interval&, const Interval&);

void KeepSum(Interval& sum, const Interval& x) {
  sum = {sum.low + x.low, sum.high + x.high, sum.terms + x.terms};
}

constexpr Interval kLeast{-kInfinity, -kInfinity, 0};
void KeepMax(Interval& max, const Interval& x) {
  max = {std::max(max.low, x.low), std::max(max.high, x.high), std::max(max.terms, x.terms)};
}

Enclosure Pool(const Enclosure& x, const Windows& windows, Interval start, Fold fold) {
  Enclosure result = Enclosure::Make(x.type, windows.shape, x.grain);
  const int64_t area = ElementCount(std::span(x.shape).subspan(2));
  const int64_t places = std::ssize(windows.places);
  for (const Place& place : windows.places) {
    RequireDefined(!place.taps.empty(), "a window holds only padding");
  }
  for (int64_t i = 0; i < std::ssize(result.elements); ++i) {
    result.elements[i] = start;
    for (const Tap& tap : windows.places[i % places].taps) {
      fold(result.elements[i], x.elements[i / places * area + tap.input]);
    }
  }
  return result;
}

Enclosure Reduce(const Enclosure& x, const Shape& axes, Interval start, Fold fold) {
  Shape shape = x.shape;
  for (const int64_t axis : axes) shape[x.Axis(axis)] = 1;
  Enclosure result = Enclosure::Make(x.type, shape, x.grain);
  std::ranges::fill(result.elements, start);
  const Interval* element = x.elements.data();
  Shape to;
  ForEachIndex(x.shape, [&](const Shape& index) {
    to = index;
    for (const int64_t axis : axes) to[x.Axis(axis)] = 0;
    fold(result.elements[OffsetOf(shape, to)], *element++);
  });
  return result;
}

int64_t CountAlong(const Enclosure& x, const Shape& axes) {
  int64_t count = 1;
  for (const int64_t axis : axes) count *= x.shape[x.Axis(axis)];
  return count;
}

}  // namespace

Enclosure Conv(const Operation& in, const Enclosure& x, const Enclosure& weights, bool exact) {
  const Shape kernel(weights.shape.begin() + 2, weights.shape.end());
  const int64_t groups = in.Int("group", 1);
  const int64_t outputs = weights.shape[0];
  const int64_t inputs = weights.shape[1];
  RequireValid(x.rank() > 1 && x.shape[1] == groups * inputs, "the channels differ");
  Windows windows = FindWindows(in, x, kernel);
  windows.shape[1] = outputs;
  const int64_t taps = ElementCount(kernel);
  const int64_t area = ElementCount(std::span(x.shape).subspan(2));
  Enclosure sums = MakeSums(x, weights, windows.shape, inputs * taps);
  Interval* sum = sums.elements.data();
  for (int64_t entry = 0; entry < x.shape[0]; ++entry) {
    for (int64_t output = 0; output < outputs; ++output) {
      const int64_t first = (entry * groups + output / (outputs / groups)) * inputs;
      for (const Place& place : windows.places) {
        Dot dot;
        for (int64_t c = 0; c < inputs; ++c) {
          for (const Tap& tap : place.taps) {
            dot.Add(x.elements[(first + c) * area + tap.input],
                    weights.elements[(output * inputs + c) * taps + tap.kernel]);
          }
        }
        *sum++ = dot.total();
      }
    }
  }
  return FinishSums(std::move(sums), inputs * taps, exact);
}

Enclosure MatMul(Enclosure a, Enclosure b, bool exact) {
  RequireValid(a.rank() > 0 && b.rank() > 0, "a scalar is no matrix");
  const bool has_rows = a.rank() > 1;
  const bool has_columns = b.rank() > 1;
  if (!has_rows) a.shape.insert(a.shape.begin(), 1);
  if (!has_columns) b.shape.push_back(1);
  const int64_t rows = a.shape[a.rank() - 2];
  const int64_t depth = a.shape.back();
  const int64_t columns = b.shape.back();
  RequireValid(b.shape[b.rank() - 2] == depth, "the inner sizes differ");
  Shape shape =
      CommonShape({a.shape.begin(), a.shape.end() - 2}, {b.shape.begin(), b.shape.end() - 2});
  const int64_t matrices = ElementCount(shape);
  Shape stack = shape;
  stack.insert(stack.end(), 2, 1);
  a = Expand(a, stack);
  b = Expand(b, stack);
  if (has_rows) shape.push_back(rows);
  if (has_columns) shape.push_back(columns);

  Enclosure sums = MakeSums(a, b, shape, depth);
  for (int64_t row = 0; row < matrices * rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t first = row / rows * depth * columns + column;
      Dot dot;
      for (int64_t k = 0; k < depth; ++k) {
        dot.Add(a.elements[row * depth + k], b.elements[first + k * columns]);
      }
      sums.elements[row * columns + column] = dot.total();
    }
  }
  return FinishSums(std::move(sums), depth, exact);
}

Enclosure MaxPool(const Operation& in, const Enclosure& x) {
  return Pool(x, FindWindows(in, x, in.Attribute("kernel_shape", Shape())), kLeast, KeepMax);
}

Enclosure AveragePool(const Operation& in, const Enclosure& x) {
  const Shape kernel = in.Attribute("kernel_shape", Shape());
  const Windows windows = FindWindows(in, x, kernel);
  const bool counts_padding = in.Int("count_include_pad", 0) != 0;
  std::vector<float> counts;
  for (const Place& place : windows.places) {
    counts.push_back(static_cast<float>(counts_padding ? place.padded_taps : place.taps.size()));
  }
  return Pool(x, windows, {}, KeepSum).Rounded(static_cast<double>(ElementCount(kernel))) /
         Enclosure::Of(Tensor::Of({windows.shape.begin() + 2, windows.shape.end()}, counts));
}

Enclosure ReduceSum(const Enclosure& x, const Shape& axes) {
  return Reduce(x, axes, {}, KeepSum).Rounded(static_cast<double>(CountAlong(x, axes)));
}

Enclosure ReduceMean(const Enclosure& x, const Shape& axes) {
  return ReduceSum(x, axes) / Enclosure::Real(static_cast<float>(CountAlong(x, axes)));
}

Enclosure ReduceMax(const Enclosure& x, const Shape& axes) {
  RequireDefined(CountAlong(x, axes) > 0, "the maximum of nothing");
  return Reduce(x, axes, kLeast, KeepMax);
}

Enclosure Softmax(const Enclosure& x, int64_t axis) {
  if (x.shape[x.Axis(axis)] == 0) return x.As(x.shape);
  // Any one shift will do, so it needs no width of its own.
  Enclosure shift = ReduceMax(x, {axis});
  for (Interval& element : shift.elements) element = Interval::Of(element.high, element.high);
  // A vector exp is good to a few roundings, and may flush what is nearly subnormal.
  const Enclosure powers =
      Rising(x - shift, [](double value) { return std::exp(value); }, 1e-30).Rounded(8);
  return powers / ReduceSum(powers, {axis});
}

}  // namespace octavo::testing
