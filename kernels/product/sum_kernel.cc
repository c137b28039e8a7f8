#include "kernels/product/sum_kernel.h"

#include <array>

#include "kernels/parallel.h"
#include "kernels/stop_pacer.h"

namespace octavo::product {

#define OCTAVO_SUM_KERNEL(Name) const SumKernel& Name();
#include "kernels/product/sum_kernels.inc"
#undef OCTAVO_SUM_KERNEL

std::span<const SumKernel* const> SumKernels() {
  static const std::array kTable = {
#define OCTAVO_SUM_KERNEL(Name) &Name(),
#include "kernels/product/sum_kernels.inc"
#undef OCTAVO_SUM_KERNEL
  };
  return kTable;
}

const SumKernel* FindSumKernel(std::string_view name) {
  for (const SumKernel* kernel : SumKernels()) {
    if (kernel->name == name) return kernel;
  }
  return nullptr;
}

void ForEachPanel(const Tile& tile, int64_t count, int64_t products,
                  absl::FunctionRef<void(int64_t)> body) {
  constexpr int64_t kProductsPerThread = 1 << 18;
  ParallelFor(count, kProductsPerThread / (products + 1), [&](int64_t begin, int64_t end) {
    StopPacer pacer(tile.stop);
    for (int64_t panel = begin; panel < end && pacer.Allows(products / kProductsPerUnit); ++panel) {
      body(panel);
    }
  });
}

}  // namespace octavo::product
