#include "tests/kernels/kernel_spy.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace octavo::testing {
namespace {

KernelSpy* newest_spy = nullptr;

class CountedKernel final : public product::PackedKernel {
 public:
  CountedKernel(product::PackedKernelPtr real, KernelSpy& spy)
      : real_(std::move(real)), spy_(spy) {}

  bool Sum(const product::Tile& tile) const override {
    const bool takes = real_->Sum(tile);
    ++(takes ? spy_.taken : spy_.passed_on);
    if (takes) spy_.largest_tile = std::max(spy_.largest_tile.load(), tile.shape.positions());
    return takes;
  }

 private:
  product::PackedKernelPtr real_;
  KernelSpy& spy_;
};

}  // namespace

KernelSpy::KernelSpy(const product::SumKernel& kernel) : real_(kernel), row_(kernel) {
  row_.pack = Pack;
  newest_spy = this;
}

product::PackedKernelPtr KernelSpy::Pack(const ProductShape& shape,
                                         const product::WeightRows& rows) {
  product::PackedKernelPtr real = newest_spy->real_.pack(shape, rows);
  if (real != nullptr) return std::make_unique<CountedKernel>(std::move(real), *newest_spy);
  newest_spy->refused_weights = true;
  return nullptr;
}

}  // namespace octavo::testing
