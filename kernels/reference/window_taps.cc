#include "kernels/reference/window_taps.h"

namespace octavo::reference {

int64_t ForEachTap(const Window& window, int64_t output,
                   absl::FunctionRef<void(int64_t, int64_t)> visit) {
  int64_t padded_taps = 0;
  for (int64_t tap = 0; tap < window.taps(); ++tap) {
    int64_t taps = window.taps();
    int64_t outputs = window.output_positions();
    int64_t position = 0;
    bool inside = true;
    bool inside_padding = true;
    for (const WindowAxis& axis : window.axes) {
      taps /= axis.kernel;
      outputs /= axis.output;
      const int64_t at = output / outputs % axis.output * axis.stride +
                         tap / taps % axis.kernel * axis.dilation - axis.pad_before;
      inside &= at >= 0 && at < axis.input;
      inside_padding &= at < axis.input + axis.pad_after;
      position = inside ? position * axis.input + at : 0;
    }
    padded_taps += inside_padding ? 1 : 0;
    if (inside) visit(tap, position);
  }
  return padded_taps;
}

}  // namespace octavo::reference
