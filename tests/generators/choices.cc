#include "tests/generators/choices.h"

#include <cmath>
#include <utility>

namespace octavo::testing {
namespace {

// A linear congruential generator, which unlike <random>'s distributions is the same everywhere.
class Stream {
 public:
  explicit Stream(uint64_t seed) : state_((seed + 1) * 0x9E3779B97F4A7C15) {}

  // In [0, 1).
  double Next() {
    state_ = (state_ ^ (state_ >> 32)) * 6364136223846793005 + 1442695040888963407;
    return std::ldexp(static_cast<double>(state_ >> 11), -53);
  }

 private:
  uint64_t state_;
};

}  // namespace

Choices Choices::FromSeed(uint32_t seed) {
  Stream stream(seed);
  std::string bytes(2048, 0);
  for (char& byte : bytes) byte = static_cast<char>(static_cast<int>(256 * stream.Next()));
  return Choices(bytes);
}

std::optional<Choices> Choices::FromFuzzer(std::string_view bytes) {
  if (bytes.empty() || static_cast<uint8_t>(bytes.front()) >= 8) return std::nullopt;
  return Choices(bytes.substr(1));
}

int64_t Choices::Int(int64_t min, int64_t max) {
  if (min >= max || next_ == bytes_.size()) return min;
  return min + static_cast<uint8_t>(bytes_[next_++]) % (max - min + 1);
}

Permutation Choices::Shuffled(size_t rank) {
  Permutation order = IdentityPermutation(rank);
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    std::swap(order[i], order[Int(i, std::ssize(order) - 1)]);
  }
  return order;
}

Shape Choices::Factors(int64_t count, size_t parts) {
  Shape sizes(parts, 1);
  for (int64_t prime = 2; count > 1; ++prime) {
    for (; count % prime == 0; count /= prime) sizes[Int(0, std::ssize(sizes) - 1)] *= prime;
  }
  return sizes;
}

Tensor Fill::operator()(DataType type, Shape shape) const {
  Tensor tensor = Tensor::Allocate({type, std::move(shape)});
  Stream stream(seed);
  // Sums saturate, if they can, on the ends of the range.
  const bool extremes = seed % 4 == 3;
  const double unit = IsFloat(type) ? step : 1;
  VisitType(type, [&]<typename T>(T) {
    for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
      const double share = extremes ? std::round(stream.Next()) : stream.Next();
      double value = low + share * (high - low);
      if (unit != 0) value = std::round(value / unit) * unit;
      tensor.mutable_data<T>()[i] =
          IsFloat(type) ? static_cast<T>(value) : static_cast<T>(static_cast<int64_t>(value));
    }
  });
  return tensor;
}

}  // namespace octavo::testing
