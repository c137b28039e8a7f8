// Sums in runs: many products in one int16.
//
// Exact: each pair of products fits int16, as the inputs are narrowed (outliers.h) or the weights
// have 7 bits. Pairs are added modulo 2^16, and the input's zero point is taken off. The total is
// then Σ (x - zero point) * w, which is at most ‖x - zero point‖ * ‖w‖ in size. These norms are
// known for each stretch of 32 inputs, and a run ends before their products add up to 2^15. A
// stretch that passes that by itself, or is not whole, is widened pair by pair.

#if defined(OCTAVO_KERNELS_PRODUCT_ACC16_RUNS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OCTAVO_KERNELS_PRODUCT_ACC16_RUNS_INL_H
#undef OCTAVO_KERNELS_PRODUCT_ACC16_RUNS_INL_H
#else
#define OCTAVO_KERNELS_PRODUCT_ACC16_RUNS_INL_H
#endif

#include <algorithm>
#include <cstddef>
#include <span>

#include "hwy/highway.h"
#include "kernels/product/acc16-inl.h"
#include "kernels/product/acc16_weights.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {

inline constexpr int64_t kStretchInputs = 4 * kStretchSteps;
// Fewer rows wait for the weights to come from memory anyway.
inline constexpr int64_t kLeastRowsForRuns = 3;

// Copies `count` inputs of each row to its kStretchInputs bytes of `stretch`, and returns a number
// above the norm of any lane. Each centre is a row's zero point, in both halves.
HWY_INLINE uint16_t CopyStretch(const uint8_t* input, int64_t depth, int64_t count,
                                std::span<const uint32_t> centres, uint8_t* stretch) {
  constexpr uint16_t kTooLargeToMeasure = 1 << 15;
  const hn::CappedTag<uint8_t, kStretchInputs> d;
  const hn::Repartition<int16_t, decltype(d)> wide;
  const hn::Full128<int16_t> narrow;
  const hn::Full128<int32_t> lanes;
  auto largest = hn::Zero(narrow);
  for (const uint32_t zero_point : centres) {
    const auto centre = hn::Set(d, static_cast<uint8_t>(zero_point));
    const auto half_squares = [&](int64_t i) HWY_ATTR {
      const auto x = count == kStretchInputs
                         ? hn::LoadU(d, input + i)
                         : hn::LoadNOr(centre, d, input + i, std::max<int64_t>(count - i, 0));
      hn::StoreU(x, d, stretch + i);
      const auto size = hn::Or(hn::SaturatedSub(x, centre), hn::SaturatedSub(centre, x));
      const auto half = hn::Min(hn::AverageRound(size, hn::Zero(d)), hn::Set(d, 127));
      return hn::SatWidenMulPairwiseAdd(wide, size,
                                        hn::BitCast(hn::RebindToSigned<decltype(d)>(), half));
    };
#if HWY_TARGET <= HWY_AVX2
    const auto both = half_squares(0);
    auto sums = hn::SaturatedAdd(hn::LowerHalf(narrow, both), hn::UpperHalf(narrow, both));
#else
    auto sums = hn::SaturatedAdd(half_squares(0), half_squares(16));
#endif
    sums = hn::SaturatedAdd(sums, hn::BitCast(narrow, hn::Shuffle1032(hn::BitCast(lanes, sums))));
    sums = hn::SaturatedAdd(sums, hn::BitCast(narrow, hn::Shuffle2301(hn::BitCast(lanes, sums))));
    largest = hn::Max(largest, sums);
    input += depth;
    stretch += kStretchInputs;
  }
  const int most = std::max(hn::GetLane(largest), hn::ExtractLane(largest, 1));
  // 255 * 127 is a little less than half of 255².
  return most == INT16_MAX ? kTooLargeToMeasure : NormAbove(2.01F * static_cast<float>(most));
}

// Blocks of rows, and one panel. The first four move on with each block.
struct RunTask {
  // [stretch, row, kStretchInputs]
  const uint8_t* input;
  const uint32_t* centres;
  const uint16_t* input_norms;
  int32_t* sums;

  int64_t stride;
  const int8_t* panel;
  const int16_t* totals;
  const uint16_t* weight_norms;
  int64_t steps;
  int64_t stretches;
  int64_t whole_stretches;
  // The blocks of one panel share the work of fetching the next.
  Prefetcher fetcher;
};

// For kRows rows from `first` on, of a block that has `block_rows`.
template <int kRows>
HWY_NOINLINE void AddLargeStretch(const RunTask& task, int64_t stretch, int64_t first,
                                  int64_t block_rows) {
  const SumTag d;
  int32_t* const out = task.sums + first * task.stride;
  hn::Vec<SumTag> sums[kRows][2];
  HWY_UNROLL(6)
  for (int i = 0; i < 2 * kRows; ++i) {
    auto& sum = sums[i / 2][i % 2];
    sum = stretch == 0 ? hn::Zero(d) : hn::LoadU(d, out + i / 2 * task.stride + i % 2 * kSumLanes);
    const int16_t* totals = task.totals + stretch * kVectorBytes + i % 2 * kPanelColumns;
    Accumulate(sum,
               hn::Sub(hn::Load(PairTag(), totals), hn::Load(PairTag(), totals + kVectorBytes)),
               hn::BitCast(PairTag(), BroadcastFour(task.centres + first + i / 2)));
  }
  const uint8_t* input = task.input + (stretch * block_rows + first) * kStretchInputs;
  const int8_t* weights = task.panel + stretch * kStretchSteps * kStepBytes;
  const int64_t steps = std::min(task.steps - stretch * kStretchSteps, kStretchSteps);
  for (int64_t step = 0; step < steps; step += 2, input += 8, weights += 2 * kStepBytes) {
    AddStepInPairs(input, kStretchInputs, weights, sums);
    AddStepInPairs(input + 4, kStretchInputs, weights + kStepBytes, sums);
  }
  HWY_UNROLL(6)
  for (int i = 0; i < 2 * kRows; ++i) {
    hn::StoreU(sums[i / 2][i % 2], d, out + i / 2 * task.stride + i % 2 * kSumLanes);
  }
}

#if HWY_TARGET <= HWY_AVX2
// clang-format off
#if HWY_TARGET == HWY_AVX2
#define V "%%ymm"
#else
#define V "%%zmm"
#endif
#define EACH_ROW(text) ".irp r,0,1,2,3,4,5\n.if \\r < %c[rows]\n" text ".endif\n.endr\n"
#define BEGIN_STEP(s)                                    \
  ".if " s " %% %c[gap] == 0\n"                          \
  "prefetcht0 (%[fetch])\n"                              \
  "add %[fetch_step], %[fetch]\n"                        \
  ".endif\n"                                             \
  "vmovaps " s " * 2 * %c[width](%[weights]), " V "6\n"  \
  "vmovaps (" s " * 2 + 1) * %c[width](%[weights]), " V "7\n"
#define ADD_STEP(s) BEGIN_STEP(s) EACH_ROW(              \
  "vbroadcastss \\r * 32 + " s " * 4(%[input]), " V "8\n" \
  "vpmaddubsw " V "6, " V "8, " V "9\n"                  \
  "vpmaddubsw " V "7, " V "8, " V "8\n"                  \
  "vpaddw " V "9, " V "\\r, " V "\\r\n"                  \
  "vpaddw " V "8, " V "1\\r, " V "1\\r\n")

// Adds the run that starts with stretch `begin`, which leaves `room`, and returns its end.
//
// In assembly, because it needs every register and GCC spills some. Row r has its totals in r and
// 10 + r, 6 and 7 hold weights, and 8 and 9 inputs and products.
template <int kRows, bool kHasOneCentre, int kStepsPerFetch>
HWY_INLINE int64_t AddRun(const RunTask& task, int64_t begin, int64_t room, Prefetcher& fetcher) {
  static_assert(kStretchSteps == 8);
  static constexpr uint32_t kOnes = 0x10001;
  const uint8_t* input = task.input + begin * kRows * kStretchInputs;
  const int8_t* weights = task.panel + begin * kStretchSteps * kStepBytes;
  int64_t end = begin;
  int64_t a;
  int64_t b;
  asm volatile(
      BEGIN_STEP("0")
      EACH_ROW("vbroadcastss \\r * 32(%[input]), " V "8\n"
               "vpmaddubsw " V "6, " V "8, " V "\\r\n"
               "vpmaddubsw " V "7, " V "8, " V "1\\r\n")
      "jmp 2f\n"
      "1:\n" ADD_STEP("0")
      "2:\n.irp s,1,2,3,4,5,6,7\n" ADD_STEP("\\s") ".endr\n"
      "inc %[end]\n"
      "cmp %c[whole_stretches](%[task]), %[end]\n"
      "je 3f\n"
      "add $%c[rows] * 32, %[input]\n"
      "add $16 * %c[width], %[weights]\n"
      "movzwl (%[input_norms], %[end], 2), %k[a]\n"
      "movzwl (%[weight_norms], %[end], 2), %k[b]\n"
      "imul %[a], %[b]\n"
      "sub %[b], %[room]\n"
      "jns 1b\n"

      // Takes off the zero point times the run's weights. After a ReLU that is 0.
      "3:\nmov %c[centres](%[task]), %[input]\n"
      ".if %c[has_one_centre]\ncmpl $0, (%[input])\nje 4f\n.endif\n"
      "imul $2 * %c[width], %[begin], %[a]\n"
      "imul $2 * %c[width], %[end], %[b]\n"
      "mov %c[totals](%[task]), %[weights]\n"
      "vmovaps (%[weights], %[a]), " V "6\n"
      "vmovaps %c[width](%[weights], %[a]), " V "7\n"
      "vpsubw (%[weights], %[b]), " V "6, " V "6\n"
      "vpsubw %c[width](%[weights], %[b]), " V "7, " V "7\n"
      EACH_ROW(".if \\r == 0 || %c[has_one_centre] == 0\n"
               "vbroadcastss \\r * 4(%[input]), " V "8\n"
               "vpmullw " V "6, " V "8, " V "9\n"
               "vpmullw " V "7, " V "8, " V "8\n"
               ".endif\n"
               "vpaddw " V "9, " V "\\r, " V "\\r\n"
               "vpaddw " V "8, " V "1\\r, " V "1\\r\n")

      // Widens the totals, and adds them to those of earlier runs.
      "4:\nvbroadcastss %[ones], " V "8\n"
      "mov %c[sums](%[task]), %[a]\n"
      "imul $4, %c[stride](%[task]), %[b]\n"
      EACH_ROW("vpmaddwd " V "8, " V "\\r, " V "\\r\n"
               "vpmaddwd " V "8, " V "1\\r, " V "1\\r\n")
      "test %[begin], %[begin]\n"
      "jz 5f\n"
      EACH_ROW("vpaddd (%[a]), " V "\\r, " V "\\r\n"
               "vpaddd %c[width](%[a]), " V "1\\r, " V "1\\r\n"
               "vmovups " V "\\r, (%[a])\n"
               "vmovups " V "1\\r, %c[width](%[a])\n"
               "add %[b], %[a]\n")
      "jmp 6f\n"
      "5:\n"
      EACH_ROW("vmovups " V "\\r, (%[a])\n"
               "vmovups " V "1\\r, %c[width](%[a])\n"
               "add %[b], %[a]\n")
      "6:\n"
      : [input] "+&r"(input), [weights] "+&r"(weights), [end] "+&r"(end), [room] "+&r"(room),
        [fetch] "+&r"(fetcher.next), [a] "=&r"(a), [b] "=&r"(b)
      : [task] "r"(&task), [begin] "r"(begin), [fetch_step] "r"(fetcher.bytes_per_step),
        [input_norms] "r"(task.input_norms), [weight_norms] "r"(task.weight_norms),
        [ones] "m"(kOnes), [rows] "i"(kRows), [has_one_centre] "i"(kHasOneCentre ? 1 : 0),
        [gap] "i"(kStepsPerFetch), [width] "i"(kVectorBytes),
        [whole_stretches] "i"(offsetof(RunTask, whole_stretches)),
        [centres] "i"(offsetof(RunTask, centres)), [totals] "i"(offsetof(RunTask, totals)),
        [sums] "i"(offsetof(RunTask, sums)), [stride] "i"(offsetof(RunTask, stride))
      : "cc", "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
        "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
  return end;
}
#undef ADD_STEP
#undef BEGIN_STEP
#undef EACH_ROW
#undef V
// clang-format on
#endif

template <int kRows, bool kHasOneCentre, int kStepsPerFetch>
HWY_NOINLINE HWY_FLATTEN void MultiplyRuns(RunTask& task, int64_t blocks) {
  const int64_t stretches = task.stretches;
  Prefetcher fetcher = task.fetcher;
  for (; blocks > 0; --blocks) {
    for (int64_t begin = 0; begin < stretches;) {
#if HWY_TARGET <= HWY_AVX2
      const int room = INT16_MAX - task.input_norms[begin] * task.weight_norms[begin];
      if (HWY_LIKELY(room >= 0 && begin < task.whole_stretches)) {
        begin = AddRun<kRows, kHasOneCentre, kStepsPerFetch>(task, begin, room, fetcher);
        continue;
      }
#endif
      AddLargeStretch<3>(task, begin, 0, kRows);
      if constexpr (kRows > 3) AddLargeStretch<kRows - 3>(task, begin, 3, kRows);
      for (int step = 0; step < kStretchSteps; step += kStepsPerFetch) fetcher.Step();
      ++begin;
    }
    task.input += stretches * kRows * kStretchInputs;
    task.centres += kRows;
    task.input_norms += stretches;
    task.sums += kRows * task.stride;
  }
  task.fetcher = fetcher;
#if HWY_TARGET <= HWY_AVX2
  // The compiler cannot see that the assembly used whole vectors.
  _mm256_zeroupper();
#endif
}

// One tile's rows, in blocks of nearly equal size, as every panel reads them.
class RunRows {
 public:
  // Moves each segment's floor up to its zero point.
  RunRows(const Tile& tile, const uint8_t* input, const Acc16Weights& weights, Scratch& scratch)
      : weights_(weights), stride_(tile.shape.channels()) {
    const int64_t rows = tile.shape.positions();
    const int64_t depth = tile.shape.depth();
    centres_ = scratch.Take<uint32_t>(rows);
    for (Segment& segment : tile.segments) {
      std::fill(centres_ + segment.begin, centres_ + segment.end,
                (segment.zero_point - segment.floor) * 0x10001);
      segment.floor = segment.zero_point;
    }
    blocks_ = CeilDiv(rows, kBlockRows);
    groups_ = {scratch.Take<Group>(blocks_), 0};
    uint16_t* norm = norms_ = scratch.Take<uint16_t>(blocks_ * weights.stretches);
    uint8_t* stretch = input_ = scratch.Take<uint8_t>(rows * weights.stretches * kStretchInputs);
    for (int64_t i = 0, row = 0; i < blocks_; ++i) {
      const std::span<const uint32_t> centres(centres_ + row,
                                              rows / blocks_ + (i < rows % blocks_ ? 1 : 0));
      AddBlock(centres);
      for (int64_t k = 0; k < depth; k += kStretchInputs) {
        *norm++ = CopyStretch(input + row * depth + k, depth, std::min(depth - k, kStretchInputs),
                              centres, stretch);
        stretch += centres.size() * kStretchInputs;
      }
      row += std::ssize(centres);
    }
  }

  void MultiplyPanel(int64_t index, int64_t columns, int32_t* sums) const {
    const int64_t total_lanes = (weights_.stretches + 1) * kVectorBytes;
    RunTask task{
        .input = input_,
        .centres = centres_,
        .input_norms = norms_,
        .sums = sums,
        .stride = stride_,
        .panel = PanelOf(weights_, index),
        .totals = weights_.totals.data<int16_t>() + index * total_lanes,
        .weight_norms = weights_.norms.data<uint16_t>() + index * weights_.stretches,
        .steps = weights_.steps,
        .stretches = weights_.stretches,
        .whole_stretches = weights_.steps / kStretchSteps,
        .fetcher = FetcherAfter(weights_, index, blocks_, FetchesSeldom() ? kStretchSteps : 2)};
    for (int64_t i = 0; i < total_lanes; i += kAlignment / sizeof(int16_t)) {
      hwy::Prefetch(task.totals + total_lanes + i);
    }
    if (columns < kPanelColumns) return MultiplyLastPanel(task, columns, sums);
    for (const Group& group : groups_) group.multiply(task, group.blocks);
  }

 private:
  using Multiply = void (*)(RunTask&, int64_t);
  // Neighbouring blocks of one form.
  struct Group {
    Multiply multiply;
    int64_t rows;
    int64_t blocks;
  };

  // So many blocks have 5 or 6 rows, and need fetch only once in each stretch.
  bool FetchesSeldom() const { return blocks_ >= 8; }

  template <bool kHasOneCentre>
  Multiply FindMultiply(size_t rows) const {
    static constexpr Multiply kOften[] = {
        MultiplyRuns<3, kHasOneCentre, 2>, MultiplyRuns<4, kHasOneCentre, 2>,
        MultiplyRuns<5, kHasOneCentre, 2>, MultiplyRuns<6, kHasOneCentre, 2>};
    if (!FetchesSeldom()) return kOften[rows - kLeastRowsForRuns];
    return rows == 5 ? MultiplyRuns<5, kHasOneCentre, kStretchSteps>
                     : MultiplyRuns<6, kHasOneCentre, kStretchSteps>;
  }

  void AddBlock(std::span<const uint32_t> centres) {
    const bool has_one_centre = std::ranges::count(centres, centres[0]) == std::ssize(centres);
    const Multiply multiply =
        has_one_centre ? FindMultiply<true>(centres.size()) : FindMultiply<false>(centres.size());
    if (groups_.empty() || groups_.back().multiply != multiply) {
      groups_ = {groups_.data(), groups_.size() + 1};
      groups_.back() = {multiply, std::ssize(centres), 0};
    }
    ++groups_.back().blocks;
  }

  void MultiplyLastPanel(RunTask& task, int64_t columns, int32_t* sums) const {
    const SumTag d;
    HWY_ALIGN int32_t whole[kBlockRows * kPanelColumns];
    task.stride = kPanelColumns;
    for (const Group& group : groups_) {
      for (int64_t block = 0; block < group.blocks; ++block) {
        task.sums = whole;
        group.multiply(task, 1);
        for (int64_t row = 0; row < group.rows; ++row, sums += stride_) {
          const int32_t* from = whole + row * kPanelColumns;
          StorePanelRow(hn::Load(d, from), hn::Load(d, from + kSumLanes), columns, sums);
        }
      }
    }
  }

  const Acc16Weights& weights_;
  int64_t stride_;
  int64_t blocks_;
  std::span<Group> groups_;
  uint32_t* centres_;
  // [block, stretch]
  uint16_t* norms_;
  uint8_t* input_;
};

}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
