#include <algorithm>
#include <cmath>
#include <utility>

#include "tests/generators/models/reference.h"

namespace octavo::testing {
namespace {

Enclosure Integers(const Shape& values) { return Enclosure::Of(Tensor::Vector(values)); }

Enclosure Reshape(const Enclosure& x, Shape shape, bool allow_zero) {
  int64_t known = 1;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0 && !allow_zero) {
      RequireValid(axis < x.rank(), "no size to copy");
      shape[axis] = x.shape[axis];
    }
    if (shape[axis] != -1) known *= shape[axis];
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    RequireDefined(known != 0, "any size would do for -1");
    *open = std::ssize(x.elements) / known;
  }
  return x.As(shape);
}

Enclosure Squeeze(const Operation& in) {
  Shape shape = in[0].shape;
  if (!in.has(1)) std::ranges::replace(shape, 1, -1);
  for (const int64_t axis : in.has(1) ? in[1].Ints() : Shape()) {
    RequireValid(std::exchange(shape[in[0].Axis(axis)], -1) == 1, "the size is not 1");
  }
  std::erase(shape, -1);
  return in[0].As(shape);
}

// The axes rise, and none is negative.
Enclosure Unsqueeze(const Enclosure& x, const Shape& axes) {
  Shape shape = x.shape;
  for (const int64_t axis : axes) {
    RequireValid(axis <= std::ssize(shape), "no such axis");
    shape.insert(shape.begin() + axis, 1);
  }
  return x.As(shape);
}

Enclosure Slice(const Enclosure& x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  const int64_t size = x.shape[axis];
  const auto place = [&](int64_t index, int64_t least) {
    return std::min(std::max(index < 0 ? index + size : index, least), size - (step < 0 ? 1 : 0));
  };
  start = place(start, 0);
  end = place(end, step < 0 ? -1 : 0);
  Shape shape = x.shape;
  shape[axis] = 0;
  for (int64_t i = start; step < 0 ? i > end : i < end; i += step) ++shape[axis];
  return Select(x, shape, [&](Shape& index) {
    index[axis] = start + index[axis] * step;
    return true;
  });
}

Enclosure Slice(const Operation& in) {
  Enclosure x = in[0];
  const Shape axes = in[3].Ints();
  for (size_t i = 0; i < axes.size(); ++i) {
    x = Slice(x, x.Axis(axes[i]), in[1].Ints()[i], in[2].Ints()[i],
              in.has(4) ? in[4].Ints()[i] : 1);
  }
  return x;
}

Enclosure Gather(const Enclosure& x, const Enclosure& indices, int64_t axis) {
  Shape places = indices.Ints();
  for (int64_t& place : places) {
    RequireValid(place >= -x.shape[axis] && place < x.shape[axis], "an index is out of range");
    if (place < 0) place += x.shape[axis];
  }
  Shape shape = x.shape;
  shape[axis] = std::ssize(places);
  const Enclosure result = Select(x, shape, [&](Shape& index) {
    index[axis] = places[index[axis]];
    return true;
  });
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  return result.As(shape);
}

// With zeros, or with the elements at the edge.
Enclosure Pad(const Enclosure& x, const Shape& pads, bool edge) {
  RequireValid(pads.size() == 2 * x.shape.size(), "two pads for each axis");
  RequireDefined(!edge || !x.elements.empty(), "there is no edge");
  Shape shape = x.shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) shape[axis] += pads[axis] + pads[x.rank() + axis];
  return Select(x, shape, [&](Shape& index) {
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      const int64_t place = index[axis] - pads[axis];
      if (!edge && (place < 0 || place >= x.shape[axis])) return false;
      index[axis] = std::clamp<int64_t>(place, 0, x.shape[axis] - 1);
    }
    return true;
  });
}

// Repeats the whole of each axis, or each of its elements.
Enclosure Repeat(const Enclosure& x, const Shape& times, bool whole) {
  RequireValid(times.size() == x.shape.size(), "one factor for each axis");
  Shape shape = x.shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) shape[axis] *= times[axis];
  return Select(x, shape, [&](Shape& index) {
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      index[axis] = whole ? index[axis] % x.shape[axis] : index[axis] / times[axis];
    }
    return true;
  });
}

Enclosure Where(const Operation& in) {
  const Shape shape = CommonShape(in[0].shape, CommonShape(in[1].shape, in[2].shape));
  const Shape conditions = Expand(in[0], shape).Ints();
  const Enclosure chosen = Expand(in[1], shape);
  Enclosure result = Expand(in[2], shape).As(shape);
  for (size_t i = 0; i < conditions.size(); ++i) {
    if (conditions[i] != 0) result.elements[i] = chosen.elements[i];
  }
  result.grain = std::min(result.grain, chosen.grain);
  return result;
}

}  // namespace

Enclosure Transpose(const Enclosure& x, const Permutation& order) {
  RequireValid(order.size() == x.shape.size(), "one entry for each axis");
  Shape shape;
  for (const int64_t axis : order) shape.push_back(x.shape[axis]);
  Shape from(order.size());
  return Select(x, shape, [&](Shape& index) {
    for (size_t i = 0; i < order.size(); ++i) from[order[i]] = index[i];
    index = from;
    return true;
  });
}

Enclosure Concat(const std::vector<const Enclosure*>& parts, int64_t axis) {
  axis = parts[0]->Axis(axis);
  Shape shape = parts[0]->shape;
  shape[axis] = 0;
  double grain = 1;
  for (const Enclosure* part : parts) {
    RequireValid(part->shape.size() == shape.size(), "the ranks differ");
    Shape wanted = shape;
    wanted[axis] = part->shape[axis];
    RequireValid(part->shape == wanted, "the other sizes differ");
    shape[axis] += part->shape[axis];
    grain = std::min(grain, part->grain);
  }
  Enclosure result = Enclosure::Make(parts[0]->type, shape, grain);
  const int64_t runs = ElementCount(std::span(shape).first(axis));
  auto next = result.elements.begin();
  for (int64_t run = 0; run < runs; ++run) {
    for (const Enclosure* part : parts) {
      const int64_t length = std::ssize(part->elements) / runs;
      next = std::copy_n(part->elements.begin() + run * length, length, next);
    }
  }
  return result;
}

std::optional<Enclosure> EvaluateMove(const Operation& in) {
  const std::string& type = in.node.type;
  const Enclosure& x = in[0];
  if (type == "Identity") return x.As(x.shape);
  if (type == "Reshape") return Reshape(x, in[1].Ints(), in.Int("allowzero", 0) != 0);
  if (type == "Squeeze") return Squeeze(in);
  if (type == "Unsqueeze") return Unsqueeze(x, in[1].Ints());
  if (type == "Transpose") return Transpose(x, in.Attribute("perm", Shape()));
  if (type == "Concat") return Concat(in.inputs, in.Int("axis", 0));
  if (type == "Slice") return Slice(in);
  if (type == "Gather") return Gather(x, in[1], x.Axis(in.Int("axis", 0)));
  if (type == "Expand") return Expand(x.As(x.shape), in[1].Ints());
  if (type == "Tile") return Repeat(x, in[1].Ints(), true);
  if (type == "Where") return Where(in);
  if (type == "Shape") return Integers(x.shape);
  if (type == "Size") return Integers({std::ssize(x.elements)}).As({});
  if (type == "Pad") return Pad(x, in[1].Ints(), in.Attribute("mode", std::string()) == "edge");
  if (type == "Resize") {
    // Only to the nearest element, by whole factors.
    RequireDefined(!x.elements.empty(), "nothing to resize");
    return Repeat(x, in[2].Ints(), false);
  }
  if (type == "Flatten") {
    const auto sizes = std::span(x.shape);
    const int64_t axis = in.Int("axis", 1);
    RequireValid(axis <= x.rank(), "no such axis");
    return x.As({ElementCount(sizes.first(axis)), ElementCount(sizes.subspan(axis))});
  }
  if (type == "ConstantOfShape") {
    return Expand(Enclosure::Of(in.Attribute("value", Tensor())).As({}), x.Ints());
  }
  if (type == "Range") {
    Shape values;
    for (int64_t i = x.Ints()[0]; i < in[1].Ints()[0]; i += in[2].Ints()[0]) values.push_back(i);
    return Integers(values);
  }
  if (type == "Trilu") {
    // Only the upper part of a matrix.
    const int64_t diagonal = in[1].Ints()[0];
    return Select(x, x.shape, [&](Shape& index) { return index[1] - index[0] >= diagonal; });
  }
  return std::nullopt;
}

}  // namespace octavo::testing
