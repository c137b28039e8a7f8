#include "tests/support/random.h"

#include <algorithm>
#include <cmath>

namespace octavo::testing {

int64_t Random::Int(int64_t min, int64_t max) {
  return std::uniform_int_distribution<int64_t>(min, max)(engine_);
}

float Random::Float(float min, float max) {
  return std::uniform_real_distribution<float>(min, max)(engine_);
}

Tensor Random::Uniform(TensorInfo info, double min, double max) {
  Tensor tensor = Tensor::Allocate(std::move(info));
  VisitType(tensor.type(), [&]<typename T>(T) {
    std::generate_n(tensor.mutable_data<T>(), tensor.count(), [&] {
      if (IsFloat(TypeOf<T>())) {
        return static_cast<T>(std::uniform_real_distribution<double>(min, max)(engine_));
      }
      return static_cast<T>(Int(static_cast<int64_t>(min), static_cast<int64_t>(max)));
    });
  });
  return tensor;
}

Tensor Random::EightBit(TensorInfo info) {
  const int lowest = info.type == DataType::kInt8 ? -128 : 0;
  Tensor tensor = Tensor::Allocate(std::move(info));
  const int64_t style = Int(0, 3);
  std::normal_distribution<float> bell(Pick({0.0F, 128.0F}), 20);
  std::generate_n(tensor.mutable_data<uint8_t>(), tensor.count(), [&] {
    if (style == 0) return lowest + Int(0, 255);
    if (style == 1) return lowest + Pick<int64_t>({0, 255, 255, 254});
    if (OneIn(50)) return lowest + Pick<int64_t>({0, 255});
    return lowest + std::clamp<int64_t>(std::lround(bell(engine_)), 0, 255);
  });
  return tensor;
}

}  // namespace octavo::testing
