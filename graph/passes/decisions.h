// A rewritten graph serves every request of its class of shapes: those whose ranks and sizes of 0
// and 1 are the sample's, whose sizes are equal wherever the sample's are, and which fit the
// constants. A pass may rely on that much freely. Any other choice that it makes from sizes goes
// through here, and narrows the class to the requests for which it comes out the same.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "kernels/shape.h"

namespace octavo {

struct Decision {
  using Rule = Shape (*)(std::span<const Shape> shapes, const Shape& parameter);

  Rule rule;
  // Of values of the graph.
  std::vector<Shape> shapes;
  Shape parameter;
  Shape outcome;

  bool operator==(const Decision&) const = default;
};

class Decisions {
 public:
  Shape Decide(Decision::Rule rule, std::vector<Shape> shapes, Shape parameter = {}) {
    Shape outcome = rule(shapes, parameter);
    made_.push_back({rule, std::move(shapes), std::move(parameter), outcome});
    return outcome;
  }

  const std::vector<Decision>& made() const { return made_; }

 private:
  std::vector<Decision> made_;
};

}  // namespace octavo
