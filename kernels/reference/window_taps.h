// The plainest walk over a sliding window.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "kernels/window.h"

namespace octavo::reference {

// Calls visit(tap, input position) for each tap of output position `output` that is not padding,
// and returns how many taps lie within the padded input. All three count in row-major order.
int64_t ForEachTap(const Window& window, int64_t output,
                   absl::FunctionRef<void(int64_t, int64_t)> visit);

}  // namespace octavo::reference
