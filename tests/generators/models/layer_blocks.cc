#include <algorithm>
#include <numbers>
#include <string>

#include "tests/generators/models/blocks.h"

namespace octavo::testing {
namespace {

Shape Sizes(Choices& choices, size_t count, std::initializer_list<int64_t> options) {
  Shape sizes(count, choices.Pick(options));
  if (choices.OneIn(3)) std::ranges::generate(sizes, [&] { return choices.Pick(options); });
  return sizes;
}

// Strides, dilations and padding for a convolution or a pool.
AttributeMap WindowFor(Choices& choices, const Shape& kernel, bool is_pool) {
  const size_t rank = kernel.size();
  AttributeMap window = {{"strides", Sizes(choices, rank, {1, 1, 2, 2, 3})}};
  const int64_t padding = choices.Int(0, 5);
  if (padding == 5) {
    window["auto_pad"] = choices.Pick<std::string>({"SAME_UPPER", "SAME_LOWER", "VALID"});
    return window;
  }
  if (choices.OneIn(4)) window["dilations"] = Sizes(choices, rank, {2, 1, 3});
  if (is_pool && choices.OneIn(3)) window["ceil_mode"] = int64_t{1};
  if (padding == 0) return window;
  Shape pads;
  for (size_t i = 0; i < 2 * rank; ++i) {
    const int64_t size = kernel[i % rank];
    pads.push_back(padding < 3 ? size / 2 : choices.Int(0, is_pool ? size - 1 : size));
  }
  window["pads"] = pads;
  return window;
}

size_t SpatialRank(const Draft& draft, Id x) {
  const int64_t rank = draft.builder.rank(x);
  RequireValid(rank >= 3 && rank <= 5, "one to three spatial axes");
  return rank - 2;
}

Id ConvolveTo(Draft& draft, Id x, int64_t outputs, const Shape& kernel, AttributeMap window) {
  const int64_t channels = draft.builder.FixedSize(x, 1);
  int64_t groups = draft.choices.Pick<int64_t>({1, 1, channels, 2});
  if (channels % groups != 0) groups = 1;
  if (outputs == 0)
    outputs = groups * (groups > 2 ? draft.choices.Pick({1, 1, 2}) : draft.Channels());
  if (outputs % groups != 0) groups = 1;
  window["group"] = groups;
  Shape weights = {outputs, channels / groups};
  weights.insert(weights.end(), kernel.begin(), kernel.end());
  return draft.Multiply(x, weights, window);
}

Id Combine(Draft& draft, Id x, Id other, const std::string& type) {
  if (draft.choices.OneIn(3)) std::swap(x, other);
  return draft.quantizer.Apply(type, {x, other}, {}, 2);
}

// What tends to follow a product.
Id Finish(Draft& draft, Id x) {
  if (draft.choices.OneIn(4)) x = CombineWithConstant(draft, x);
  if (draft.choices.OneIn(3)) return Bound(draft, x);
  return draft.choices.OneIn(4) ? Activate(draft, x) : x;
}

}  // namespace

Id Draft::Input(const Shape& sizes) {
  if (quantizer.form != Form::kFloat && choices.OneIn(quantizer.form == Form::kDynamic ? 6 : 2)) {
    return quantizer.QuantizedInput(sizes);
  }
  Fill fill = quantizer.Reals(2);
  fill.low = choices.Pick({-1.5, -0.75, 0.0});
  return builder.Input(DataType::kFloat32, sizes, fill);
}

Id Draft::Table(const Shape& shape) {
  return builder.Constant(quantizer.Reals(1.5)(DataType::kFloat32, shape));
}

int64_t Draft::Channels() {
  return choices.OneIn(6) ? choices.Pick({16, 17, 32, 33, 64})
                          : choices.Pick({2, 1, 3, 4, 4, 5, 6, 8});
}

int64_t Draft::AxisOf(Id x) {
  RequireValid(builder.rank(x) > 0, "a scalar has no axis");
  return choices.Int(0, builder.rank(x) - 1);
}

Id Draft::Multiply(Id x, Shape weights, std::optional<AttributeMap> conv) {
  // Few seeds, so that weights of one size are often equal.
  const Product product{
      std::move(weights), std::move(conv),
      choices.Int(0, 3),  choices.Pick({DataType::kInt8, DataType::kInt8, DataType::kUint8}),
      !choices.OneIn(3),  choices.OneIn(2)};
  const Id result = quantizer.Multiply(x, product);
  products.emplace_back(product, quantizer.form);
  return result;
}

Id Convolve(Draft& draft, Id x) {
  const Shape kernel = Sizes(draft.choices, SpatialRank(draft, x), {1, 3, 3, 2, 5});
  return Finish(draft, ConvolveTo(draft, x, 0, kernel, WindowFor(draft.choices, kernel, false)));
}

Id Dense(Draft& draft, Id x) {
  Shape weights = {draft.builder.FixedSize(x, -1), draft.Channels()};
  const int64_t kind = draft.choices.Int(0, 9);
  if (kind == 9) weights.pop_back();
  if (kind == 8) {
    weights.insert(weights.begin(), draft.builder.rank(x) > 2 ? draft.builder.FixedSize(x, -3) : 2);
  }
  return Finish(draft, draft.Multiply(x, weights));
}

Id Twin(Draft& draft, Id /*x*/) {
  Choices& choices = draft.choices;
  RequireValid(!draft.products.empty(), "there is no product yet");
  auto [product, form] = choices.Among(draft.products);
  if (!choices.OneIn(4)) draft.quantizer.form = form;
  if (choices.OneIn(8)) product.symmetric = !product.symmetric;
  if (choices.OneIn(8)) product.type = choices.Pick({DataType::kInt8, DataType::kUint8});
  Shape& weights = product.weights;
  bool is_conv = product.conv.has_value();
  const int64_t change = choices.Int(0, 3);
  if (change < 2) {
    is_conv = choices.OneIn(2);
    weights = choices.Factors(ElementCount(weights), choices.Int(is_conv ? 3 : 1, is_conv ? 5 : 4));
  } else if (change == 2) {
    weights = Permute(weights, choices.Shuffled(weights.size()));
  }

  Shape sizes;
  if (is_conv) {
    const Shape kernel(weights.begin() + 2, weights.end());
    const int64_t groups = choices.Factors(weights[0], 2)[0];
    product.conv = WindowFor(choices, kernel, false);
    (*product.conv)["group"] = groups;
    sizes = {kBatch, groups * weights[1]};
    for (const int64_t size : kernel) sizes.push_back(size + choices.Int(0, 4));
    if (kernel.back() <= 3) sizes.back() = kLength;
  } else {
    product.conv.reset();
    sizes = weights;
    if (sizes.size() > 1) sizes.pop_back();
    sizes.insert(sizes.end() - 1, kLength);
  }
  return draft.quantizer.Multiply(draft.Input(sizes), product);
}

Id Residual(Draft& draft, Id x) {
  ModelBuilder& builder = draft.builder;
  Id branch = kNone;
  if (builder.rank(x) > 2 && !builder.IsOpen(x, 1) &&
      (builder.IsOpen(x, -1) || draft.choices.OneIn(2))) {
    const size_t rank = SpatialRank(draft, x);
    const int64_t pad = draft.choices.Int(0, 1);
    branch = ConvolveTo(draft, x, builder.shape(x)[1], Shape(rank, 2 * pad + 1),
                        {{"pads", Shape(2 * rank, pad)}});
  } else {
    branch = draft.Multiply(x, Shape(2, builder.FixedSize(x, -1)));
  }
  const Id sum = Combine(draft, Finish(draft, branch), x, "Add");
  return draft.choices.OneIn(2) ? Bound(draft, sum) : sum;
}

Id CombineWithEarlier(Draft& draft, Id x) {
  Ids others = draft.values;
  if (!draft.choices.OneIn(4)) {
    std::erase_if(others, [&](Id id) { return id == x || !draft.builder.SameShape(id, x); });
  }
  const Id other =
      others.empty() ? draft.Input(draft.builder.SizesOf(x)) : draft.choices.Among(others);
  return Combine(draft, x, other, draft.choices.Pick({"Add", "Add", "Mul", "Sub", "Max"}));
}

Id CombineWithConstant(Draft& draft, Id x) {
  const int64_t rank = draft.builder.rank(x);
  Shape shape;
  if (rank > 1 && !draft.choices.OneIn(4)) {
    // Along the channels of either kind of product, or along any axis.
    const int64_t axis = draft.choices.Pick<int64_t>({1, rank - 1, draft.AxisOf(x)});
    shape.assign(draft.choices.OneIn(4) ? rank : rank - axis, 1);
    if (!draft.builder.IsOpen(x, axis)) shape.end()[axis - rank] = draft.builder.shape(x)[axis];
  }
  const Id constant = draft.Table(shape);
  return Combine(draft, x, constant, draft.choices.Pick({"Add", "Mul", "Sub"}));
}

Id Bound(Draft& draft, Id x) {
  if (!draft.choices.OneIn(2)) return draft.quantizer.Apply("Relu", {x});
  const auto bound = [&](std::initializer_list<float> options) {
    return draft.choices.OneIn(5) ? kNone : draft.builder.Real(draft.choices.Pick(options));
  };
  return draft.quantizer.Apply("Clip", {x, bound({0, -1, -0.3F, 0.25}), bound({6, 1, 0.7F})});
}

Id Activate(Draft& draft, Id x) {
  ModelBuilder& builder = draft.builder;
  Quantizer& quantizer = draft.quantizer;
  switch (draft.choices.Int(0, 4)) {
    case 0:
      return quantizer.Apply("LeakyRelu", {x}, {{"alpha", draft.choices.Pick({0.125F, 0.1F})}});
    case 1:
      return quantizer.Apply("Mul", {x, quantizer.Apply("Sigmoid", {x})}, {}, 2);
    case 2: {
      const Id erf =
          builder.Add("Erf", {builder.Add("Div", {x, builder.Real(std::numbers::sqrt2_v<float>)})});
      const Id twice = builder.Add("Mul", {x, builder.Add("Add", {erf, builder.Real(1)})});
      return builder.Add("Mul", {twice, builder.Real(0.5)});
    }
    default:
      return quantizer.Apply(draft.choices.Pick({"Gelu", "HardSwish", "Tanh", "Sigmoid"}), {x});
  }
}

Id Pool(Draft& draft, Id x) {
  const Shape kernel = Sizes(draft.choices, SpatialRank(draft, x), {2, 3, 2, 1});
  AttributeMap window = WindowFor(draft.choices, kernel, true);
  window["kernel_shape"] = kernel;
  if (draft.choices.OneIn(2)) return draft.quantizer.Apply("MaxPool", {x}, window);
  window["count_include_pad"] = draft.choices.Int(0, 1);
  return draft.quantizer.Apply("AveragePool", {x}, window);
}

Id Excite(Draft& draft, Id x) {
  const size_t rank = SpatialRank(draft, x);
  Id means = draft.quantizer.Apply("GlobalAveragePool", {x});
  if (draft.choices.OneIn(3)) return draft.quantizer.Apply("Flatten", {means});
  means = ConvolveTo(draft, means, draft.builder.FixedSize(x, 1), Shape(rank, 1), {});
  // The product is on either side of a broadcast, which positions of 1 make a plain sum.
  return Combine(draft, x, Finish(draft, means), draft.choices.Pick({"Mul", "Add"}));
}

Id Reduce(Draft& draft, Id x) {
  if (draft.choices.OneIn(2)) x = Reorder(draft, x);
  Shape axes = {draft.AxisOf(x)};
  if (draft.choices.OneIn(4)) return draft.quantizer.Apply("Softmax", {x}, {{"axis", axes[0]}});
  if (const int64_t axis = draft.AxisOf(x); axis > axes[0]) axes.push_back(axis);
  const Id list = draft.builder.List(axes);
  const AttributeMap attributes = {{"keepdims", draft.choices.Int(0, 1)}};
  return draft.quantizer.Apply(draft.choices.Pick({"ReduceMean", "ReduceSum", "ReduceMax"}),
                               {x, list}, attributes);
}

Id Normalize(Draft& draft, Id x) {
  ModelBuilder& builder = draft.builder;
  if (draft.choices.OneIn(3)) {
    const Shape row = {builder.FixedSize(x, -1)};
    return draft.quantizer.Apply("LayerNormalization", {x, draft.Table(row), draft.Table(row)});
  }
  // Along any other axis than the last, this is a LayerNormalization only where later sizes are 1.
  const int64_t axis = draft.choices.OneIn(2) ? draft.AxisOf(x) : -1;
  const Id axes = builder.List({axis});
  const Id centred = builder.Add("Sub", {x, builder.Add("ReduceMean", {x, axes})});
  const Id variance =
      builder.Add("ReduceMean", {builder.Add("Pow", {centred, builder.Real(2)}), axes});
  const Id deviation = builder.Add("Sqrt", {builder.Add("Add", {variance, builder.Real(1e-3F)})});
  const Id result = builder.Add("Div", {centred, deviation});
  if (builder.IsOpen(x, -1)) return result;
  const Shape row = {builder.FixedSize(x, -1)};
  return builder.Add("Add", {builder.Add("Mul", {result, draft.Table(row)}), draft.Table(row)});
}

}  // namespace octavo::testing
