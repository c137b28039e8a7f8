// Seeded test data that leans towards extremes and awkward sizes.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

#include "kernels/tensor.h"

namespace octavo::testing {

class Random {
 public:
  explicit Random(uint32_t seed) : engine_(seed) {}

  // Both ends included.
  int64_t Int(int64_t min, int64_t max);
  float Float(float min, float max);
  bool OneIn(int chances) { return Int(1, chances) == 1; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Int(0, std::ssize(choices) - 1)];
  }

  // Uniform in [min, max], of any type.
  Tensor Uniform(TensorInfo info, double min, double max);
  // An 8-bit tensor that is uniform, or all extremes, or a bell with a few outliers.
  Tensor EightBit(TensorInfo info);

 private:
  std::mt19937 engine_;
};

}  // namespace octavo::testing
