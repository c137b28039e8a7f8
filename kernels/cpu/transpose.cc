#include "kernels/cpu/transpose.h"

#include <algorithm>
#include <cstring>

#include "absl/container/inlined_vector.h"
#include "kernels/parallel.h"
#include "kernels/shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/transpose.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A square of 16-byte rows: each round of interleaving moves one bit from row to column index.
template <typename T>
HWY_INLINE void TransposeTile(const T* from, int64_t from_stride, T* to, int64_t to_stride) {
  constexpr int kSide = 16 / sizeof(T);
  const hn::FixedTag<T, kSide> d;
  hn::Vec<decltype(d)> rows[kSide];
  hn::Vec<decltype(d)> mixed[kSide];
  HWY_UNROLL(16)
  for (int i = 0; i < kSide; ++i) rows[i] = hn::LoadU(d, from + i * from_stride);
  HWY_UNROLL(4)
  for (int round = 1; round < kSide; round *= 2) {
    HWY_UNROLL(8)
    for (int i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + kSide / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + kSide / 2]);
    }
    HWY_UNROLL(16)
    for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
  HWY_UNROLL(16)
  for (int i = 0; i < kSide; ++i) hn::StoreU(rows[i], d, to + i * to_stride);
}

// In both vector forms the last tile steps back to overlap its neighbour, so there is no tail.
template <typename T>
void TransposeTyped(const T* from, int64_t from_stride, int64_t rows, int64_t columns, T* to,
                    int64_t to_stride) {
  constexpr int64_t kSide = 16 / sizeof(T);
  const hn::CappedTag<T, 32 / sizeof(T)> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  if (rows == 3 && to_stride == 3 && columns >= lanes) {
    for (int64_t next = 0; next < columns; next += lanes) {
      const int64_t column = std::min(next, columns - lanes);
      hn::StoreInterleaved3(hn::LoadU(d, from + column), hn::LoadU(d, from + from_stride + column),
                            hn::LoadU(d, from + 2 * from_stride + column), d, to + 3 * column);
    }
  } else if (rows >= kSide && columns >= kSide) {
    // A band of rows fills whole cache lines of the output before the columns move on.
    constexpr int64_t kBand = 4 * kSide;
    for (int64_t band = 0; band < rows; band += kBand) {
      for (int64_t next_column = 0; next_column < columns; next_column += kSide) {
        const int64_t column = std::min(next_column, columns - kSide);
        for (int64_t next = band; next < std::min(band + kBand, rows); next += kSide) {
          const int64_t row = std::min(next, rows - kSide);
          TransposeTile(from + row * from_stride + column, from_stride,
                        to + column * to_stride + row, to_stride);
        }
      }
    }
  } else {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row) {
        std::memcpy(to + column * to_stride + row, from + row * from_stride + column, sizeof(T));
      }
    }
  }
}

void TransposeMatrix(const void* from, int64_t from_stride, int64_t rows, int64_t columns,
                     size_t element_size, void* to, int64_t to_stride) {
  const auto run = [&]<typename T>(T) {
    TransposeTyped(static_cast<const T*>(from), from_stride, rows, columns, static_cast<T*>(to),
                   to_stride);
  };
  if (element_size == 1) return run(uint8_t{});
  if (element_size == 2) return run(uint16_t{});
  if (element_size == 4) return run(uint32_t{});
  run(uint64_t{});
}

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {
namespace {

HWY_EXPORT(TransposeMatrix);

constexpr int64_t kBytesPerThread = 64 << 10;

// Strides are in elements.
struct Axis {
  int64_t size = 1;
  int64_t from_stride = 1;
  int64_t to_stride = 1;
};
using Axes = absl::InlinedVector<Axis, kMaxRank>;

// In the output's order, without axes of size 1, and with neighbours that stay together merged.
Axes MergeAxes(std::span<const int64_t> shape, std::span<const int64_t> permutation) {
  Axes axes;
  int64_t to_stride = ElementCount(shape);
  for (const int64_t source : permutation) {
    if (shape[source] == 1) continue;
    to_stride /= shape[source];
    Axis axis{shape[source], ElementCount(shape.subspan(source + 1)), to_stride};
    if (!axes.empty() && axes.back().from_stride == axis.size * axis.from_stride) {
      axis.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  return axes;
}

Axis Take(Axes& axes, Axes::iterator position) {
  const Axis axis = *position;
  axes.erase(position);
  return axis;
}

}  // namespace

void Transpose(const void* input, std::span<const int64_t> shape,
               std::span<const int64_t> permutation, size_t element_size, void* output) {
  const int64_t count = ElementCount(shape);
  if (count == 0) return;
  Axes outer = MergeAxes(shape, permutation);
  if (outer.size() <= 1) {
    std::memcpy(output, input, count * element_size);
    return;
  }

  // The work is a stack of planes, each spanned by the output's innermost axis and one other.
  const Axis inner = Take(outer, outer.end() - 1);
  const bool copies_runs = inner.from_stride == 1;
  const Axis other =
      Take(outer, copies_runs ? outer.end() - 1 : std::ranges::find(outer, 1, &Axis::from_stride));
  const auto size = static_cast<int64_t>(element_size);
  const int64_t run_bytes = inner.size * size;

  ParallelFor(
      count / inner.size, CeilDiv(kBytesPerThread, run_bytes), [&](int64_t run, int64_t end) {
        while (run < end) {
          const int64_t first = run % other.size;
          const int64_t runs = std::min(other.size - first, end - run);
          const auto* from =
              static_cast<const std::byte*>(input) + first * other.from_stride * size;
          auto* to = static_cast<std::byte*>(output) + first * other.to_stride * size;
          int64_t plane = run / other.size;
          for (auto axis = outer.rbegin(); axis != outer.rend(); plane /= axis->size, ++axis) {
            from += plane % axis->size * axis->from_stride * size;
            to += plane % axis->size * axis->to_stride * size;
          }
          if (copies_runs) {
            for (int64_t i = 0; i < runs; ++i) {
              std::memcpy(to + i * run_bytes, from + i * other.from_stride * size, run_bytes);
            }
          } else {
            HWY_DYNAMIC_DISPATCH(TransposeMatrix)(from, inner.from_stride, inner.size, runs,
                                                  element_size, to, other.to_stride);
          }
          run += runs;
        }
      });
}

}  // namespace octavo::cpu
#endif
