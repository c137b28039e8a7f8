#include "kernels/fourier.h"

#include <algorithm>
#include <bit>
#include <numbers>

namespace octavo {
namespace {

using Complex = FourierTransform::Complex;

int64_t PaddedLength(uint64_t length) {
  return static_cast<int64_t>(std::has_single_bit(length) ? length : std::bit_ceil(2 * length - 1));
}

// The standard's operator calls a library function, for the sake of infinities.
Complex Times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// exp(-pi i * numerator / denominator)
Complex Turn(int64_t numerator, int64_t denominator) {
  return std::polar(
      1.0, -std::numbers::pi * static_cast<double>(numerator) / static_cast<double>(denominator));
}

}  // namespace

int64_t FourierTransform::Room(int64_t length) {
  const int64_t padded = PaddedLength(length);
  return padded == length ? 2 * length : 3 * padded + length;
}

FourierTransform::FourierTransform(int64_t length, Complex* room, StopPacer& pacer)
    : length_(length), pacer_(pacer) {
  const int64_t padded = PaddedLength(length);
  work_ = {room, room + padded};
  roots_ = {room + padded, room + 2 * padded};
  for (int64_t i = 0; i < padded / 2 && pacer.Allows(0); ++i) {
    roots_[padded / 2 + i] = Turn(i, padded / 2);
  }
  for (int64_t i = padded / 2 - 1; i > 0; --i) roots_[i] = roots_[2 * i];
  if (padded == length) return;

  filter_ = {room + 2 * padded, room + 3 * padded};
  chirp_ = {room + 3 * padded, room + 3 * padded + length};
  std::ranges::fill(filter_, 0);
  for (int64_t i = 0, square = 0; i < length && pacer.Allows(0); ++i) {
    chirp_[i] = Turn(square, length);
    filter_[i] = filter_[(padded - i) % padded] = conj(chirp_[i]) / static_cast<double>(padded);
    square = (square + 2 * i + 1) % (2 * length);
  }
  Halve(filter_);
}

void FourierTransform::Run() {
  if (chirp_.empty()) return Halve(work_);
  std::ranges::transform(values(), chirp_, work_.begin(), Times);
  std::ranges::fill(work_.subspan(length_), 0);
  Halve(work_);
  // The inverse transform is the forward one between two conjugations.
  std::ranges::transform(work_, filter_, work_.begin(),
                         [](Complex a, Complex b) { return conj(Times(a, b)); });
  Halve(work_);
  std::ranges::transform(values(), chirp_, work_.begin(),
                         [](Complex a, Complex b) { return Times(conj(a), b); });
}

void FourierTransform::Halve(std::span<Complex> data) {
  const int64_t size = std::ssize(data);
  // `reversed` counts with its bits in the opposite order.
  for (int64_t i = 1, reversed = 0; i < size; ++i) {
    reversed ^= size - (size >> (std::countr_zero(static_cast<uint64_t>(i)) + 1));
    if (i < reversed) std::swap(data[i], data[reversed]);
  }
  for (int64_t half = 1; half < size && pacer_.Allows(4 * size); half *= 2) {
    const Complex* roots = &roots_[half];
    for (Complex* low = data.data(); low < data.data() + size; low += 2 * half) {
      for (int64_t i = 0; i < half; ++i) {
        const Complex turned = Times(low[half + i], roots[i]);
        low[half + i] = low[i] - turned;
        low[i] += turned;
      }
    }
  }
}

}  // namespace octavo
