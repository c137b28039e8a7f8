#pragma once

#include <cstdint>
#include <type_traits>

namespace octavo {

// std::plus, std::minus or std::multiplies, but integers wrap around. Signed overflow is undefined
// in C++, and unsigned arithmetic gives the same bits.
template <typename Function>
struct Wrapping {
  template <typename T>
  T operator()(T a, T b) const {
    using Working = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    return static_cast<T>(Function()(static_cast<Working>(a), static_cast<Working>(b)));
  }
};

}  // namespace octavo
