// The decisions of a generator, read from bytes. A fuzzer supplies the bytes and a test makes them
// from a seed. Once they run out, every decision is the first or smallest one.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/tensor.h"

namespace octavo::testing {

class Choices {
 public:
  explicit Choices(std::string_view bytes) : bytes_(bytes) {}
  static Choices FromSeed(uint32_t seed);
  // Empty unless the first byte is below 8, as that of no protobuf message is.
  static std::optional<Choices> FromFuzzer(std::string_view bytes);

  // Both ends included, and at most 255 apart.
  int64_t Int(int64_t min, int64_t max);
  bool OneIn(int chances) { return Int(1, chances) == chances; }
  template <typename T>
  T Pick(std::initializer_list<T> options) {
    return options.begin()[Int(0, std::ssize(options) - 1)];
  }
  template <typename T>
  T Among(const std::vector<T>& options) {
    return options[Int(0, std::ssize(options) - 1)];
  }

  Permutation Shuffled(size_t rank);
  // `parts` sizes whose product is `count`.
  Shape Factors(int64_t count, size_t parts);

 private:
  std::string bytes_;
  size_t next_ = 0;
};

// The elements of generated tensors. They depend on these fields and their position alone, so that
// one Fill gives equal bytes under every shape.
struct Fill {
  int64_t seed = 0;
  double low = 0;
  double high = 0;
  // If not zero, each element is a multiple of it. Those of integer types are whole in any case.
  double step = 0;

  // The whole range of uint8 or int8. The two give equal bytes.
  static Fill Bytes(int64_t seed) { return {seed, 0, 255}; }

  Tensor operator()(DataType type, Shape shape) const;
};

}  // namespace octavo::testing
