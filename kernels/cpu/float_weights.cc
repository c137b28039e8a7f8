#include "kernels/cpu/float_weights.h"

#include <algorithm>

#include "kernels/cpu/float_tile.h"
#include "kernels/shape.h"

namespace octavo::cpu {
namespace {

// The rows of a narrow matrix are not padded. A tile reads on into the next, and drops those sums.
FloatPanels PanelsOf(const FloatWeightLayout& layout, const float* packed) {
  const int64_t width = std::min(layout.outputs, kPanelColumns);
  const int64_t panel = layout.taps * layout.inputs * width;
  return {packed, width, panel, CeilDiv(layout.outputs, kPanelColumns) * panel};
}

}  // namespace

int64_t PackedCount(const FloatWeightLayout& layout) {
  return RoundUp(layout.groups * PanelsOf(layout, nullptr).group_step, kPanelColumns) +
         kPanelColumns;
}

FloatPanels PackFloatWeights(const FloatWeightLayout& layout, const float* weights, float* packed,
                             StopPacer& pacer) {
  const FloatPanels panels = PanelsOf(layout, packed);
  for (int64_t group = 0; group < layout.groups && panels.group_step > 0; ++group) {
    for (int64_t tap = 0; tap < layout.taps; ++tap) {
      PackPanels({weights + group * layout.group_step + tap, layout.inputs, layout.outputs,
                  layout.input_step, layout.output_step},
                 panels.row_step, panels.panel_step,
                 packed + group * panels.group_step + tap * layout.inputs * panels.row_step, pacer);
      if (pacer.stopped()) return panels;
    }
  }
  std::fill(packed + layout.groups * panels.group_step, packed + PackedCount(layout), 0);
  return panels;
}

}  // namespace octavo::cpu
