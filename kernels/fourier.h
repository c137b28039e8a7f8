// The discrete Fourier transform of any length, in float64 and in O(n log n) time.
#pragma once

#include <complex>
#include <cstdint>
#include <span>

#include "kernels/stop_pacer.h"

namespace octavo {

// A power of two is halved in place. Any other length becomes a circular convolution with a chirp,
// of a larger power of two (Bluestein's method). For one thread.
class FourierTransform {
 public:
  using Complex = std::complex<double>;

  // The elements of memory that a positive length needs.
  static int64_t Room(int64_t length);

  // Fills its tables. Once `pacer` has stopped, results mean nothing.
  FourierTransform(int64_t length, Complex* room, StopPacer& pacer);

  // Where the input goes, and the result is found.
  std::span<Complex> values() const { return work_.first(length_); }

  // values[k] = sum(values[j] * exp(-2 pi i j k / length))
  void Run();

 private:
  void Halve(std::span<Complex> data);

  int64_t length_;
  StopPacer& pacer_;
  std::span<Complex> work_;
  // The roots for joining halves of size h start at index h.
  std::span<Complex> roots_;
  // Both are empty for a power of two.
  std::span<Complex> chirp_;
  std::span<Complex> filter_;
};

}  // namespace octavo
