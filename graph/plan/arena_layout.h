// Places buffers so that they share memory when their lives do not overlap.
#pragma once

#include <cstddef>
#include <span>

namespace octavo {

// From the step that writes a buffer to the last that reads it.
struct Lifetime {
  size_t first_step = 0;
  size_t last_step = 0;
  size_t bytes = 0;
  // Set by LayOutArena, to a multiple of a cache line.
  size_t offset = 0;
};

// Returns the size of the arena.
size_t LayOutArena(std::span<Lifetime> lifetimes);

}  // namespace octavo
