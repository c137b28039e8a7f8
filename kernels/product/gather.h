// Gathers the input of a band into a tile, and finds windows in it. A tile is unsigned and has its
// padding filled in, so no later stage knows of any.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/product.h"
#include "kernels/product/bands.h"
#include "kernels/workspace.h"

namespace octavo::product {

// Vector loops may read and write this many bytes past the end of a tile or of its sums.
inline constexpr size_t kSlack = 512;

// The same product with each position's window as a batch entry of its own. With one group, or one
// tap, that is a matrix product.
ProductShape Unfolded(const ProductShape& shape);

// Writes what `band` reads of batch entries [first, first + count).
void GatherImages(const ProductShape& shape, const ProductOperands& operands, const Band& band,
                  int64_t first, int64_t count, uint8_t* tile);

// Writes batch entries [first, first + count) of the Unfolded shape.
void GatherWindows(const ProductShape& shape, const ProductOperands& operands, int64_t first,
                   int64_t count, uint8_t* tile);

// Copies the windows at `origins` of a tile out as [position, group, tap, input of the group]. With
// short runs it is much faster than GatherWindows.
void Unfold(const ProductShape& tile, const uint8_t* input, std::span<const int32_t> origins,
            std::span<const int32_t> runs, uint8_t* rows);

// Where the first tap of each output position lies in a tile, in elements.
std::span<int32_t> FindOrigins(const ProductShape& tile, Scratch& scratch);
// How far each tap lies from the first, in elements. The last is repeated up to a `multiple`.
std::span<int32_t> FindTapOffsets(const ProductShape& tile, Scratch& scratch, int64_t multiple = 1);

// A run is neighbouring taps whose inputs lie end to end in the tile.
int64_t TapsPerRun(const ProductShape& tile);
// Like FindTapOffsets, for runs.
std::span<int32_t> FindRuns(const ProductShape& tile, Scratch& scratch);

}  // namespace octavo::product
