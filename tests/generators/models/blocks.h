// The pieces that generated models are made of. Each takes a real value and gives another, or
// throws NoResult if the value does not suit it.
#pragma once

#include <utility>
#include <vector>

#include "tests/generators/models/quantizer.h"

namespace octavo::testing {

struct Draft {
  Choices& choices;
  ModelBuilder& builder;
  Quantizer& quantizer;
  // The results of the blocks so far.
  Ids values;
  std::vector<std::pair<Product, Form>> products;

  Id Input(const Shape& sizes);
  // A constant of real values.
  Id Table(const Shape& shape);
  int64_t Channels();
  int64_t AxisOf(Id x);
  // With weights of that shape. A convolution if it has attributes.
  Id Multiply(Id x, Shape weights, std::optional<AttributeMap> conv = std::nullopt);
};

// layer_blocks.cc
Id Convolve(Draft& draft, Id x);
Id Dense(Draft& draft, Id x);
// Ignores `x`: a product of a new input, whose weights have an earlier product's bytes.
Id Twin(Draft& draft, Id x);
Id Residual(Draft& draft, Id x);
Id CombineWithEarlier(Draft& draft, Id x);
Id CombineWithConstant(Draft& draft, Id x);
Id Bound(Draft& draft, Id x);
Id Activate(Draft& draft, Id x);
Id Pool(Draft& draft, Id x);
Id Excite(Draft& draft, Id x);
Id Reduce(Draft& draft, Id x);
Id Normalize(Draft& draft, Id x);

// shape_blocks.cc
Id Reorder(Draft& draft, Id x);
Id Regroup(Draft& draft, Id x);
Id Cut(Draft& draft, Id x);
Id Extend(Draft& draft, Id x);
Id Skip(Draft& draft, Id x);
Id AddPositions(Draft& draft, Id x);
Id UseSize(Draft& draft, Id x);
Id Attend(Draft& draft, Id x);
// Ends in an operator that is valid only where two unrelated sizes are equal, or one is 1.
Id Coincide(Draft& draft, Id x);

}  // namespace octavo::testing
