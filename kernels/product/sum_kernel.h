// One way to the exact sums of a tile: a row of the table in sum_kernels.inc. Every row gives the
// same sums, so the choice may depend on the CPU, the sizes, the data and the rest of a batch.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "kernels/onednn/isa.h"
#include "kernels/product.h"
#include "kernels/product/bands.h"
#include "kernels/product/weight_rows.h"
#include "kernels/stop.h"
#include "kernels/workspace.h"

namespace octavo::product {

// Positions [begin, end) of a tile, whole batch entries unless it is the only one.
struct Segment {
  int64_t begin;
  int64_t end;
  // As an unsigned byte, like the tile.
  uint8_t zero_point;
  // A kernel sets this if it took so much off every input.
  uint8_t floor = 0;
};

// A band of a product as a product of its own, with unsigned inputs and no padding.
struct Tile {
  const ProductShape& shape;
  // Followed by kSlack, unless the window has one tap.
  const uint8_t* input;
  std::span<Segment> segments;
  // [position, channel], followed by kSlack.
  int32_t* sums;
  Workspace& workspace;
  // Once this says so, the sums are not read.
  const Stop* stop;
  // The kernel is to take the tile even where another would be faster.
  bool is_forced = false;
  // No row comes after this one.
  bool is_last = false;
  // Set by a kernel that passed it on for that reason, so that no later one packs in vain.
  mutable bool has_many_outliers = false;
};

// A vector kernel does so many products in one unit of a StopPacer's work.
inline constexpr int64_t kProductsPerUnit = 8;

// For `octavo explain`.
struct Description {
  std::string implementation;
  std::string exactness;
};

// A kernel together with one product's weights. Thread-safe.
class PackedKernel {
 public:
  virtual ~PackedKernel() = default;

  // Writes Σ (input - floor) * row modulo 2^32, or returns false to pass the tile down the table.
  virtual bool Sum(const Tile& tile) const = 0;

  // Does ahead of time what the first such tile would, and may refine the description. False if it
  // would pass that tile on, whatever its data.
  virtual bool Prepare(const ProductShape& /*tile*/, Description& /*description*/) const {
    return true;
  }

  // Its packed weights, of at least a byte each, if the row can stand alone.
  virtual const void* weights() const { return nullptr; }
};

using PackedKernelPtr = std::unique_ptr<const PackedKernel>;

// For a kernel that packs its weights into one buffer, and takes every tile.
class BufferKernel final : public PackedKernel {
 public:
  using Function = void (*)(const Tile&, const AlignedBuffer&);

  BufferKernel(AlignedBuffer packed, Function sum) : packed_(std::move(packed)), sum_(sum) {}

  bool Sum(const Tile& tile) const override {
    sum_(tile, packed_);
    return true;
  }
  const void* weights() const override { return packed_.data<std::byte>(); }

 private:
  AlignedBuffer packed_;
  Function sum_;
};

// What a kernel must do before its first tile, cheapest first.
enum class SetUp : uint8_t { kQuickPacking, kPacking, kCodeGeneration };

struct SumKernel {
  // As XNNPACK names its own: the operation, the types multiplied, and the instruction set if it is
  // meant for one. An igemm is a gemm that reads its rows through a window.
  std::string_view name;
  std::string_view exactness;

  // Whether its sums would be exact. This and `pack` are told no batch or image size.
  bool (*can_sum)(const ProductShape&, const WeightRows&);
  // Whether it is worth using on this CPU. Forced, every kernel runs on any.
  bool (*suits_cpu)(const onednn::Isa&) = [](const onednn::Isa&) { return true; };
  // Whether it beats the rows below at these sizes.
  bool (*gains)(const ProductShape&, const WeightRows&) = [](const ProductShape&,
                                                             const WeightRows&) { return true; };
  BandRule (*bands)(const ProductShape&) = DefaultBandRule;
  // Null if it turns out not to gain with these weights, which outlive the result.
  PackedKernelPtr (*pack)(const ProductShape&, const WeightRows&);

  SetUp set_up = SetUp::kPacking;
  // It passes dense data on, so the next row is made ready too, and is the one that gets named.
  bool needs_sparse_data = false;
  // It multiplies by row minus WeightRows::zero_points, which are otherwise taken off afterwards.
  bool subtracts_zero_points = false;
  // As the last row it takes every tile at a good speed, and once packed it reads no WeightRows.
  bool can_stand_alone = false;
};

// The table, best first. Its last row takes any tile.
std::span<const SumKernel* const> SumKernels();

// Null if no row has that name.
const SumKernel* FindSumKernel(std::string_view name);

// oneDNN as other engines run it, outside the table. Without VNNI its sums may be WRONG.
const SumKernel& UncorrectedOneDnn();

// Calls body(panel) for each of `count` panels of `products` products, on all free threads, until
// the tile is stopped.
void ForEachPanel(const Tile& tile, int64_t count, int64_t products,
                  absl::FunctionRef<void(int64_t)> body);

}  // namespace octavo::product
