// Any convolution in 16 bits, at a little below oneDNN's speed. It takes the tiles with too many
// outliers, and the shapes that oneDNN has no fast kernel for.
//
// Exact: bytes are widened to int16, and their products added in int32, modulo 2^32.

#include <algorithm>

#include "kernels/product/gather.h"
#include "kernels/product/sum_kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/igemm_s16.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/pair_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::product::HWY_NAMESPACE {
namespace {

// The depth of a sum as runs of consecutive inputs, each padded to whole pairs.
struct PanelLayout {
  explicit PanelLayout(const ProductShape& tile) {
    run_length = TapsPerRun(tile) * tile.group_inputs;
    runs = tile.window.taps() / TapsPerRun(tile);
    panel_size = runs * RoundUp(run_length, 2) * kPanelColumns;
    group_panels = CeilDiv(tile.group_outputs, kPanelColumns);
    // Widening on load costs instructions, but large weights are bound by memory.
    is_widened = tile.depth() * tile.channels() <= 256 << 10;
  }

  int64_t run_length;
  int64_t runs;
  int64_t panel_size;
  int64_t group_panels;
  bool is_widened;
};

template <typename Weight>
AlignedBuffer PackAs(const ProductShape& tile, const PanelLayout& layout, const int8_t* rows) {
  const int64_t channels = tile.channels();
  const int64_t size = tile.groups * layout.group_panels * layout.panel_size;
  AlignedBuffer packed(size * sizeof(Weight));
  Weight* HWY_RESTRICT out = packed.data<Weight>();
  std::fill_n(out, size, 0);
  for (int64_t group = 0; group < tile.groups; ++group) {
    for (int64_t first = 0; first < tile.group_outputs; first += kPanelColumns) {
      const int64_t columns = std::min(kPanelColumns, tile.group_outputs - first);
      for (int64_t run = 0; run < layout.runs; ++run) {
        for (int64_t k = 0; k < layout.run_length; k += 2, out += 2 * kPanelColumns) {
          const int8_t* HWY_RESTRICT row =
              rows + (run * layout.run_length + k) * channels + group * tile.group_outputs + first;
          if (k + 1 == layout.run_length) {
            for (int64_t c = 0; c < columns; ++c) out[2 * c] = row[c];
            continue;
          }
          for (int64_t c = 0; c < columns; ++c) {
            out[2 * c] = row[c];
            out[2 * c + 1] = row[channels + c];
          }
        }
      }
    }
  }
  return packed;
}

void SumIgemmS16(const Tile& tile, const AlignedBuffer& packed) {
  const ProductShape& shape = tile.shape;
  const PanelLayout layout(shape);
  Scratch scratch(tile.workspace);
  int16_t* const wide = scratch.Take<int16_t>(shape.input_count() + kSlack);
  Widen(tile.input, shape.input_count(), wide);
  const PairRows rows{wide, FindOrigins(shape, scratch).data(), FindRuns(shape, scratch),
                      CeilDiv(layout.run_length, 2)};

  const int64_t positions = shape.positions();
  ForEachPanel(tile, shape.groups * layout.group_panels, positions * layout.panel_size,
               [&](int64_t panel) HWY_ATTR {
                 const int64_t group = panel / layout.group_panels;
                 const int64_t first = panel % layout.group_panels * kPanelColumns;
                 PairRows group_rows = rows;
                 group_rows.input += group * shape.group_inputs;
                 const auto multiply = [&](const auto* panels) HWY_ATTR {
                   MultiplyPanel(group_rows, positions, panels + panel * layout.panel_size,
                                 shape.group_outputs - first,
                                 tile.sums + group * shape.group_outputs + first, shape.channels());
                 };
                 layout.is_widened ? multiply(packed.data<int16_t>())
                                   : multiply(packed.data<int8_t>());
               });
}

PackedKernelPtr MakeIgemmS16(const ProductShape& shape, const WeightRows& rows) {
  const PanelLayout layout(shape);
  const auto pack = layout.is_widened ? PackAs<int16_t> : PackAs<int8_t>;
  return std::make_unique<BufferKernel>(pack(shape, layout, rows.rows), SumIgemmS16);
}

}  // namespace
}  // namespace octavo::product::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::product {
namespace {

HWY_EXPORT(MakeIgemmS16);

PackedKernelPtr MakeIgemmS16ForThisCpu(const ProductShape& shape, const WeightRows& rows) {
  return HWY_DYNAMIC_DISPATCH(MakeIgemmS16)(shape, rows);
}

}  // namespace

const SumKernel& IgemmS16() {
  static constexpr SumKernel kKernel{
      .name = "igemm_s16",
      .exactness = "int16 products",
      .can_sum = [](const ProductShape&, const WeightRows&) { return true; },
      .pack = MakeIgemmS16ForThisCpu,
      .set_up = SetUp::kQuickPacking};
  return kKernel;
}

}  // namespace octavo::product
#endif
