// Blocks with the shape arithmetic that exporters write.
#include <algorithm>
#include <limits>
#include <string>

#include "tests/generators/models/blocks.h"

namespace octavo::testing {
namespace {

using enum DataType;

constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();
// The rows of a table of positions. Some requests are longer.
constexpr int64_t kPositions = 12;

AttributeMap Axis(int64_t axis) { return {{"axis", axis}}; }

// A scalar.
Id SizeOf(Draft& draft, Id x, int64_t axis) {
  ModelBuilder& builder = draft.builder;
  return builder.Add("Gather", {builder.Add("Shape", {x}), builder.Int(axis)});
}

// The same, or just the number if it is fixed.
Id KnownSizeOf(Draft& draft, Id x, int64_t axis) {
  if (draft.builder.IsOpen(x, axis) || draft.choices.OneIn(3)) return SizeOf(draft, x, axis);
  return draft.builder.Int(draft.builder.FixedSize(x, axis));
}

Ids KnownSizesOf(Draft& draft, Id x) {
  Ids sizes;
  for (int64_t i = 0; i < draft.builder.rank(x); ++i) sizes.push_back(KnownSizeOf(draft, x, i));
  return sizes;
}

Id ListOf(Draft& draft, Ids scalars) {
  ModelBuilder& builder = draft.builder;
  for (Id& id : scalars) id = builder.Add("Unsqueeze", {id, builder.List({0})});
  return scalars.size() == 1 ? scalars[0] : builder.Add("Concat", scalars, Axis(0));
}

Id RangeOf(Draft& draft, Id start, Id end) {
  return draft.builder.Add("Range", {start, end, draft.builder.Int(1)});
}

Id SliceOf(Draft& draft, Id x, int64_t axis, Id start, Id end) {
  return draft.quantizer.Apply(
      "Slice", {x, ListOf(draft, {start}), ListOf(draft, {end}), draft.builder.List({axis})});
}

Id Reshape(Draft& draft, Id x, const Ids& sizes) {
  const Id list = ListOf(draft, sizes);
  return draft.quantizer.Apply("Reshape", {x, list});
}

Id Transpose(Draft& draft, Id x, const Permutation& order) {
  return draft.quantizer.Apply("Transpose", {x}, {{"perm", order}});
}

// An open axis, if there is one.
int64_t OpenAxisOf(Draft& draft, Id x) {
  Shape axes;
  for (int64_t axis = 0; axis < draft.builder.rank(x); ++axis) {
    if (draft.builder.IsOpen(x, axis)) axes.push_back(axis);
  }
  return axes.empty() ? draft.AxisOf(x) : draft.choices.Among(axes);
}

// A list, shaped to broadcast along `axis` of `x`.
Id Along(Draft& draft, Id list, Id x, int64_t axis) {
  Shape shape(draft.builder.rank(x) - axis, 1);
  shape[0] = -1;
  return draft.builder.Add("Reshape", {list, draft.builder.List(shape)});
}

// To add to scores: very negative where a key comes after its query.
Id CausalMask(Draft& draft, Id queries, Id keys) {
  ModelBuilder& builder = draft.builder;
  const Id past = builder.Add("Sub", {keys, queries});
  const float masked = draft.choices.Pick(
      {-1e4F, std::numeric_limits<float>::lowest(), -std::numeric_limits<float>::infinity()});
  const int64_t spelling = draft.choices.Int(0, 2);
  if (spelling == 0) {
    const Id full = builder.Add("ConstantOfShape", {ListOf(draft, {queries, keys})},
                                {{"value", Tensor::Vector<float>({masked})}});
    return builder.Add("Trilu", {full, builder.Add("Add", {past, builder.Int(1)})});
  }
  Id visible = kNone;
  if (spelling == 1) {
    const Id rows = builder.Add("Unsqueeze", {RangeOf(draft, past, keys), builder.List({1})});
    visible = builder.Add("LessOrEqual", {RangeOf(draft, builder.Int(0), keys), rows});
  } else {
    // A corner of a stored triangle, as in GPT-2.
    constexpr int64_t kSide = 16;
    std::vector<bool> triangle;
    for (int64_t i = 0; i < kSide * kSide; ++i) triangle.push_back(i % kSide <= i / kSide);
    visible = builder.Add("Slice", {builder.Constant(Tensor::Of({1, 1, kSide, kSide}, triangle)),
                                    ListOf(draft, {past, builder.Int(0)}),
                                    ListOf(draft, {keys, keys}), builder.List({2, 3})});
  }
  return builder.Add("Where", {visible, builder.Real(0), builder.Real(masked)});
}

// To add to scores: very negative where an input of ones and zeros marks a key as padding.
Id PaddingMask(Draft& draft, Id x) {
  ModelBuilder& builder = draft.builder;
  const Shape sizes = builder.SizesOf(x);
  const Id kept = builder.Input(kInt64, {sizes[0], sizes[1]}, {0, 0.3, 1.4});
  Id mask = builder.Add("Unsqueeze", {kept, builder.List({1, 2})});
  if (draft.choices.OneIn(2)) {
    // PyTorch's expand, which writes -1 for a size to keep and then replaces it with 1.
    const Id wanted =
        ListOf(draft, {SizeOf(draft, x, 0), builder.Int(-1), SizeOf(draft, x, 1), builder.Int(-1)});
    const Id ones = builder.Add("ConstantOfShape", {builder.Add("Shape", {wanted})},
                                {{"value", Tensor::Vector<int64_t>({1})}});
    const Id keeps = builder.Add("Equal", {wanted, builder.Add("Mul", {ones, builder.Int(-1)})});
    mask = builder.Add("Expand", {mask, builder.Add("Where", {keeps, ones, wanted})});
  }
  const Id padding = builder.Add("Sub", {builder.Real(1), builder.CastTo(mask, kFloat32)});
  return builder.Add("Mul", {padding, builder.Real(-1e4)});
}

}  // namespace

Id Reorder(Draft& draft, Id x) {
  const int64_t rank = draft.builder.rank(x);
  RequireValid(rank > 1, "nothing to reorder");
  if (rank == 2 || draft.choices.OneIn(2)) return Transpose(draft, x, draft.choices.Shuffled(rank));
  return Transpose(draft, x, draft.choices.Pick({ChannelsLast(rank), Inverse(ChannelsLast(rank))}));
}

Id Regroup(Draft& draft, Id x) {
  ModelBuilder& builder = draft.builder;
  Choices& choices = draft.choices;
  const int64_t axis = draft.AxisOf(x);
  const int64_t kind = choices.Int(0, 9);
  if (kind == 9) return draft.quantizer.Apply("Flatten", {x}, Axis(axis));
  if (kind == 8) return draft.quantizer.Apply("Unsqueeze", {x, builder.List({axis})});
  // Without axes, the rank of the result depends on the request.
  if (kind == 7) return draft.quantizer.Apply("Squeeze", {x});
  if (kind == 6) {
    // Where the sizes are equal this does nothing.
    const Id order = builder.List(choices.Shuffled(builder.rank(x)));
    const Id sizes = builder.Add("Gather", {builder.Add("Shape", {x}), order});
    return draft.quantizer.Apply("Reshape", {x, sizes}, {{"allowzero", choices.Int(0, 1)}});
  }

  Ids sizes = KnownSizesOf(draft, x);
  if (choices.OneIn(2)) std::fill_n(sizes.begin(), axis, builder.Int(0));
  const bool infers = choices.OneIn(2);
  if (kind < 3 && axis + 1 < builder.rank(x)) {
    sizes[axis] = infers ? builder.Int(-1) : builder.Add("Mul", {sizes[axis], sizes[axis + 1]});
    sizes.erase(sizes.begin() + axis + 1);
  } else {
    const Id factor = builder.Int(choices.Factors(builder.shape(x)[axis], 2)[0]);
    sizes[axis] = infers ? builder.Int(-1) : builder.Add("Div", {sizes[axis], factor});
    sizes.insert(sizes.begin() + axis + choices.Int(0, 1), factor);
  }
  return Reshape(draft, x, sizes);
}

Id Cut(Draft& draft, Id x) {
  ModelBuilder& builder = draft.builder;
  Choices& choices = draft.choices;
  const int64_t axis = draft.AxisOf(x);
  const int64_t kind = choices.Int(0, 5);
  if (kind < 2) {
    // Some of these keep everything, up to some size.
    const int64_t step = choices.Pick({1, 1, 2, -1});
    const int64_t start = step < 0 ? -1 : choices.Pick({0, 0, 1, -3});
    const int64_t end = step < 0 ? -kEnd : choices.Pick<int64_t>({kEnd, 4, 8, -1});
    return draft.quantizer.Apply("Slice", {x, builder.List({start}), builder.List({end}),
                                           builder.List({axis}), builder.List({step})});
  }
  const Id size = SizeOf(draft, x, axis);
  if (kind == 2) {
    const Id last =
        choices.Pick({builder.Add("Sub", {size, builder.Int(1)}), builder.Int(-1), builder.Int(1)});
    return draft.quantizer.Apply("Gather", {x, last}, Axis(axis));
  }
  if (kind == 3) return SliceOf(draft, x, axis, builder.Int(0), SizeOf(draft, x, draft.AxisOf(x)));
  // The halves swap places, as in a rotary embedding.
  const Id half = builder.Add("Div", {size, builder.Int(2)});
  const Ids halves = {SliceOf(draft, x, axis, half, builder.Int(kEnd)),
                      SliceOf(draft, x, axis, builder.Int(0), half)};
  return kind == 4 ? halves[0] : draft.quantizer.Apply("Concat", halves, Axis(axis), 2);
}

Id Extend(Draft& draft, Id x) {
  ModelBuilder& builder = draft.builder;
  Choices& choices = draft.choices;
  const int64_t axis = draft.AxisOf(x);
  const int64_t kind = choices.Int(0, 4);
  if (kind == 4) {
    Ids times(builder.rank(x), builder.Int(1));
    times[axis] = choices.OneIn(2) ? SizeOf(draft, x, 0) : builder.Int(2);
    return draft.quantizer.Apply("Tile", {x, ListOf(draft, times)});
  }
  if (kind == 3) {
    // Up to a multiple of 4, which for some sizes is no padding at all.
    const Id size = SizeOf(draft, x, axis);
    const Id fours =
        builder.Add("Div", {builder.Add("Add", {size, builder.Int(3)}), builder.Int(4)});
    Ids pads(2 * builder.rank(x), builder.Int(0));
    pads[axis + builder.rank(x) * choices.Int(0, 1)] =
        builder.Add("Sub", {builder.Add("Mul", {fours, builder.Int(4)}), size});
    return draft.quantizer.Apply("Pad", {x, ListOf(draft, pads)},
                                 {{"mode", choices.Pick<std::string>({"constant", "edge"})}});
  }
  Id other = kNone;
  if (kind == 0) {
    other = choices.OneIn(2) ? choices.Among(draft.values) : Activate(draft, x);
  } else if (kind == 1) {
    Shape sizes = builder.SizesOf(x);
    sizes[axis] = kPast;
    other = draft.Input(sizes);
  } else {
    // A class token.
    Ids sizes = KnownSizesOf(draft, x);
    sizes[axis] = builder.Int(1);
    const bool has_row = axis + 1 < builder.rank(x) && !builder.IsOpen(x, -1);
    other = builder.Add(
        "Expand", {draft.Table({has_row ? builder.shape(x).back() : 1}), ListOf(draft, sizes)});
  }
  return draft.quantizer.Apply("Concat", {other, x}, Axis(axis), 2);
}

Id Skip(Draft& draft, Id x) {
  ModelBuilder& builder = draft.builder;
  const int64_t rank = builder.rank(x);
  RequireValid(rank == 3 || rank == 4, "one or two spatial axes");
  Shape weights(rank, 3);
  weights[0] = weights[1] = builder.FixedSize(x, 1);
  Id y = draft.Multiply(
      x, weights, AttributeMap{{"strides", Shape(rank - 2, 2)}, {"pads", Shape(2 * rank - 4, 1)}});
  std::vector<float> factors(rank, 2);
  factors[0] = factors[1] = 1;
  y = draft.quantizer.Apply("Resize", {y, kNone, builder.Constant(Tensor::Vector(factors))},
                            {{"coordinate_transformation_mode", std::string("asymmetric")},
                             {"nearest_mode", std::string("floor")}});
  // An odd size has grown by one.
  for (int64_t axis = 2; axis < rank; ++axis) {
    y = SliceOf(draft, y, axis, builder.Int(0), SizeOf(draft, x, axis));
  }
  return draft.choices.OneIn(2) ? draft.quantizer.Apply("Add", {y, x}, {}, 2)
                                : draft.quantizer.Apply("Concat", {y, x}, Axis(1), 2);
}

Id AddPositions(Draft& draft, Id x) {
  ModelBuilder& builder = draft.builder;
  const Id length = SizeOf(draft, x, builder.rank(x) - 2);
  const Id table = draft.Table({kPositions, builder.FixedSize(x, -1)});
  const int64_t spelling = draft.choices.Int(0, 2);
  Id positions = kNone;
  if (spelling == 0) {
    positions = SliceOf(draft, table, 0, builder.Int(0), length);
  } else {
    const Id ids =
        spelling == 1
            ? RangeOf(draft, builder.Int(0), length)
            : builder.Add("Slice", {builder.List(IdentityPermutation(kPositions)),
                                    builder.List({0}), ListOf(draft, {length}), builder.List({0})});
    positions = draft.quantizer.Apply("Gather", {table, ids});
  }
  return draft.quantizer.Apply(draft.choices.Pick({"Add", "Add", "Mul"}), {x, positions}, {}, 2);
}

// Sizes become operands, where a pass might take them for constants.
Id UseSize(Draft& draft, Id x) {
  ModelBuilder& builder = draft.builder;
  Choices& choices = draft.choices;
  const int64_t axis = OpenAxisOf(draft, x);
  const Id size = choices.OneIn(8) ? builder.Add("Size", {x}) : SizeOf(draft, x, axis);
  const Id real = builder.CastTo(size, kFloat32);
  if (choices.OneIn(2) && !builder.IsOpen(x, -1)) x = Dense(draft, x);
  switch (choices.Int(0, 8)) {
    case 0:
      return builder.Add("Div", {builder.Add("ReduceSum", {x, builder.List({axis})}), real});
    case 1:
      return builder.Add("Softmax", {builder.Add("Div", {x, builder.Add("Sqrt", {real})})});
    case 2:
      return draft.quantizer.Apply("Clip", {x, kNone, builder.Add("Div", {real, builder.Real(8)})});
    case 3: {
      const Id ramp = builder.CastTo(RangeOf(draft, builder.Int(0), size), kFloat32);
      return draft.quantizer.Apply("Add", {x, Along(draft, ramp, x, axis)});
    }
    case 4: {
      const Id scale = builder.Add("Div", {real, builder.Real(256)});
      const Id zero_point = builder.Constant(Tensor::Scalar<uint8_t>(128));
      const Id bytes = builder.Add("QuantizeLinear", {x, scale, zero_point});
      return builder.Add("DequantizeLinear", {bytes, scale, zero_point});
    }
    case 5: {
      // Weights that are cut to size.
      const Id table = draft.Table({kPositions, draft.Channels()});
      const Id weights = SliceOf(draft, table, 0, builder.Int(0), SizeOf(draft, x, -1));
      return draft.quantizer.Apply("MatMul", {x, weights}, {}, 2);
    }
    case 6:
      builder.Output(builder.Add("Shape", {x}));
      [[fallthrough]];
    default:
      return draft.quantizer.Apply(choices.Pick({"Mul", "Add", "Div", "Sub"}), {x, real});
  }
}

Id Attend(Draft& draft, Id x) {
  ModelBuilder& builder = draft.builder;
  Choices& choices = draft.choices;
  Quantizer& quantizer = draft.quantizer;
  RequireValid(builder.rank(x) == 3, "a batch of sequences");
  const int64_t channels = builder.FixedSize(x, -1);
  const int64_t heads = choices.Pick({2, 1, 3, 4});
  const int64_t depth = choices.Pick({2, 4, 3, 8, 1});
  const bool has_past = choices.OneIn(2);
  const Ids leading =
      choices.OneIn(3) ? Ids(2, builder.Int(0)) : Ids{SizeOf(draft, x, 0), SizeOf(draft, x, 1)};
  const auto split = [&](const Permutation& order) {
    const Id all = draft.Multiply(x, {channels, heads * depth});
    const Id last = builder.Int(choices.OneIn(4) ? -1 : depth);
    return Transpose(draft, Reshape(draft, all, {leading[0], leading[1], builder.Int(heads), last}),
                     order);
  };
  const auto with_past = [&](Id present) {
    if (!has_past) return present;
    const Id past = draft.Input({builder.SizesOf(x)[0], heads, kPast, depth});
    present = quantizer.Apply("Concat", {past, present}, Axis(2), 2);
    if (choices.OneIn(2)) builder.Output(present);
    return present;
  };
  const Permutation by_head = {0, 2, 1, 3};
  const Id queries = split(by_head);
  const Id keys =
      has_past ? Transpose(draft, with_past(split(by_head)), {0, 1, 3, 2}) : split({0, 2, 3, 1});
  const Id values = with_past(split(by_head));

  Id scores = quantizer.Apply("MatMul", {queries, keys}, {}, 2);
  const Id root = builder.Add("Sqrt", {builder.CastTo(KnownSizeOf(draft, queries, 3), kFloat32)});
  if (!choices.OneIn(4)) scores = builder.Add("Div", {scores, root});
  const int64_t masking = choices.Int(0, 3);
  if (masking == 3 && !has_past) {
    scores = builder.Add("Add", {scores, PaddingMask(draft, x)});
  } else if (masking > 0) {
    const Id mask = CausalMask(draft, SizeOf(draft, queries, 2), SizeOf(draft, values, 2));
    scores = builder.Add("Add", {scores, mask});
  }
  const Id mixed = quantizer.Apply("MatMul", {builder.Add("Softmax", {scores}), values}, {}, 2);
  const Id width = builder.Int(choices.OneIn(3) ? -1 : heads * depth);
  const Id merged =
      Reshape(draft, Transpose(draft, mixed, by_head), {leading[0], leading[1], width});
  if (choices.OneIn(2)) return merged;
  return quantizer.Apply("Add", {draft.Multiply(merged, {heads * depth, channels}), x}, {}, 2);
}

Id Coincide(Draft& draft, Id x) {
  ModelBuilder& builder = draft.builder;
  const int64_t axis = OpenAxisOf(draft, x);
  if (draft.choices.OneIn(2)) {
    // The probes have the first of these sizes only.
    const Id limit = builder.Int(builder.shape(x)[axis]);
    const Id cut = SliceOf(draft, x, axis, builder.Int(0), limit);
    const Id list = draft.Table({builder.shape(x)[axis]});
    return draft.quantizer.Apply("Add", {cut, Along(draft, list, x, axis)}, {}, 2);
  }
  // A square corner plus its transpose, cut along one side only.
  const int64_t rank = builder.rank(x);
  const int64_t other = (axis + draft.choices.Int(1, rank - 1)) % rank;
  const Id cut = SliceOf(draft, x, axis, builder.Int(0), SizeOf(draft, x, other));
  Permutation order = IdentityPermutation(rank);
  std::swap(order[axis], order[other]);
  return draft.quantizer.Apply("Add", {cut, Transpose(draft, cut, order)}, {}, 2);
}

}  // namespace octavo::testing
