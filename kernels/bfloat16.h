// The upper half of a float32. Not every supported compiler has such a type.
#pragma once

#include <bit>
#include <cstdint>

namespace octavo {

// Only for storage: arithmetic happens on the float that it converts to.
class Bfloat16 {
 public:
  Bfloat16() = default;
  // Rounds to the nearest, and ties to even.
  template <typename Number>
  constexpr explicit Bfloat16(Number number) : bits_(Round(static_cast<float>(number))) {}

  constexpr operator float() const { return std::bit_cast<float>(uint32_t{bits_} << 16); }

 private:
  static constexpr uint16_t Round(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const bool is_nan = (bits << 1) > 0xFF000000;
    return (is_nan ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  }

  uint16_t bits_;
};

}  // namespace octavo
