// Reads integers of 2, 4 or 8 bits that lie end to end, as model files store them.
#pragma once

#include <cstdint>

namespace octavo::low_bit {

struct Codes {
  const uint8_t* bytes = nullptr;
  // The room that each takes, and how many of its low bits count.
  int stored_bits = 8;
  int bits = 8;
  // A signed code is read with 2^(bits - 1) added, so that every code is unsigned.
  bool is_signed = false;
  // The first code of a byte is in its high bits.
  bool high_first = false;

  uint32_t operator[](int64_t index) const {
    const int64_t bit = index * stored_bits;
    const int64_t shift = high_first ? 8 - stored_bits - (bit & 7) : bit & 7;
    return ((bytes[bit >> 3] >> shift) & ((1U << bits) - 1)) ^ offset();
  }

  uint32_t offset() const { return is_signed ? 1U << (bits - 1) : 0; }
};

}  // namespace octavo::low_bit
