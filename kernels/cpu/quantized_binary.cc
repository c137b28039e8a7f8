#include "kernels/cpu/quantized_binary.h"

#include <algorithm>

#include "kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/quantized_binary.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {

void CombineDense(const QuantizedBinary& binary, const uint8_t* left, const uint8_t* right,
                  int64_t count, uint8_t* output) {
  using Kind = QuantizedBinary::Kind;
  const StepReader left_reader(binary.left);
  const StepReader right_reader(binary.right);
  const Reals left_scale = Splat(binary.left.scale);
  const Reals right_scale = Splat(binary.right.scale * (binary.kind == Kind::kSubtract ? -1 : 1));
  const float unit = binary.output.scale;
  const StepWriter writer(binary.output, {binary.clamp.min / unit, binary.clamp.max / unit});
  const bool multiplies = binary.kind == Kind::kMultiply;
  const auto combine = [&](const uint8_t* a, const uint8_t* b, uint8_t* out) HWY_ATTR {
    writer.Write(RealBlock::Of([&](int64_t i) HWY_ATTR {
                   const Reals x = hn::Mul(left_reader.Read(a + i), left_scale);
                   const Reals y = hn::Mul(right_reader.Read(b + i), right_scale);
                   return hn::Div(multiplies ? hn::Mul(x, y) : hn::Add(x, y), Splat(unit));
                 }),
                 out);
  };
  int64_t i = 0;
  for (; i + kBlockSize <= count; i += kBlockSize) combine(left + i, right + i, output + i);
  if (i == count) return;
  PartialBlock<uint8_t> last;
  combine(PartialBlock<uint8_t>(left + i, count - i).values,
          PartialBlock<uint8_t>(right + i, count - i).values, last.values);
  std::copy_n(last.values, count - i, output + i);
}

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {
namespace {

constexpr int64_t kChunk = 2048;

// Elements [first, first + count) of one side as broadcast: its own bytes, or a copy in `buffer`.
const uint8_t* Expand(const uint8_t* values, const Shape& sizes, const Shape& strides,
                      int64_t first, int64_t count, uint8_t* buffer) {
  if (std::ranges::count(strides, 0) == 0) return values + first;
  const int64_t length = sizes.back();
  for (int64_t done = 0; done < count;) {
    int64_t offset = 0;
    int64_t rest = first + done;
    for (size_t axis = sizes.size(); axis-- > 0; rest /= sizes[axis]) {
      offset += rest % sizes[axis] * strides[axis];
    }
    const int64_t run = std::min(length - (first + done) % length, count - done);
    if (strides.back() == 0) {
      std::fill_n(buffer + done, run, values[offset]);
    } else {
      std::copy_n(values + offset, run, buffer + done);
    }
    done += run;
  }
  return buffer;
}

}  // namespace

BroadcastRuns::BroadcastRuns(const Shape& left, const Shape& right, const Shape& output) {
  const auto size_from_end = [](const Shape& shape, size_t i) {
    return i < shape.size() ? shape[shape.size() - 1 - i] : 1;
  };
  int64_t left_stride = 1;
  int64_t right_stride = 1;
  for (size_t i = 0; i < output.size(); ++i) {
    const int64_t size = size_from_end(output, i);
    if (size == 1) continue;
    const bool has_left = size_from_end(left, i) != 1;
    const bool has_right = size_from_end(right, i) != 1;
    if (!sizes.empty() && has_left == (left_strides[0] != 0) &&
        has_right == (right_strides[0] != 0)) {
      sizes[0] *= size;
    } else {
      sizes.insert(sizes.begin(), size);
      left_strides.insert(left_strides.begin(), has_left ? left_stride : 0);
      right_strides.insert(right_strides.begin(), has_right ? right_stride : 0);
    }
    if (has_left) left_stride *= size;
    if (has_right) right_stride *= size;
  }
}

HWY_EXPORT(CombineDense);

void Combine(const QuantizedBinary& binary, const BroadcastRuns& runs, const uint8_t* left,
             const uint8_t* right, uint8_t* output) {
  ParallelFor(ElementCount(runs.sizes), 8 * kChunk, [&](int64_t begin, int64_t end) {
    uint8_t left_buffer[kChunk];
    uint8_t right_buffer[kChunk];
    for (int64_t i = begin; i < end; i += kChunk) {
      const int64_t count = std::min(kChunk, end - i);
      HWY_DYNAMIC_DISPATCH(CombineDense)(
          binary, Expand(left, runs.sizes, runs.left_strides, i, count, left_buffer),
          Expand(right, runs.sizes, runs.right_strides, i, count, right_buffer), count, output + i);
    }
  });
}

}  // namespace octavo::cpu
#endif
