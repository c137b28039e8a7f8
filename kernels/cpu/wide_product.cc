#include "kernels/cpu/wide_product.h"

#include <algorithm>
#include <vector>

#include "kernels/cpu/bands.h"
#include "kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/wide_product.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/pair_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {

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

AlignedBuffer PackWide(const ProductShape& tile, const int8_t* rows) {
  const PanelLayout layout(tile);
  return layout.is_widened ? PackAs<int16_t>(tile, layout, rows)
                           : PackAs<int8_t>(tile, layout, rows);
}

void WideProduct(const ProductShape& tile, const uint8_t* input, const AlignedBuffer& packed,
                 int32_t* sums) {
  thread_local AlignedBuffer wide;
  thread_local std::vector<int32_t> origins;
  thread_local std::vector<int32_t> runs;
  const PanelLayout layout(tile);
  wide.Reserve(2 * tile.input_count() + kSlack);
  Widen(input, tile.input_count(), wide.data<int16_t>());
  FindOrigins(tile, origins);
  FindRuns(tile, runs);
  const PairRows rows{wide.data<int16_t>(), origins.data(), runs, CeilDiv(layout.run_length, 2)};

  const int64_t positions = tile.positions();
  const int64_t grain = (1 << 18) / (positions * layout.panel_size + 1);
  ParallelFor(tile.groups * layout.group_panels, grain, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t panel = begin; panel < end; ++panel) {
      const int64_t group = panel / layout.group_panels;
      const int64_t first = panel % layout.group_panels * kPanelColumns;
      PairRows group_rows = rows;
      group_rows.input += group * tile.group_inputs;
      const auto multiply = [&](const auto* panels) HWY_ATTR {
        MultiplyPanel(group_rows, positions, panels + panel * layout.panel_size,
                      tile.group_outputs - first, sums + group * tile.group_outputs + first,
                      tile.channels());
      };
      layout.is_widened ? multiply(packed.data<int16_t>()) : multiply(packed.data<int8_t>());
    }
  });
}

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {

HWY_EXPORT(PackWide);
HWY_EXPORT(WideProduct);

AlignedBuffer PackWide(const ProductShape& tile, const int8_t* rows) {
  return HWY_DYNAMIC_DISPATCH(PackWide)(tile, rows);
}

void WideProduct(const ProductShape& tile, const uint8_t* input, const AlignedBuffer& packed,
                 int32_t* sums) {
  HWY_DYNAMIC_DISPATCH(WideProduct)(tile, input, packed, sums);
}

}  // namespace octavo::cpu
#endif
