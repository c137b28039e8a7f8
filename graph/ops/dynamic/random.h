// Each run of a random operator has a generator of its own, so no request affects another's
// numbers. A `seed` gives every request the same ones.
#pragma once

#include <cstdint>

namespace octavo {

// While it lives, seeded operators on its thread draw the numbers of this iteration of a loop.
class IterationScope {
 public:
  explicit IterationScope(int64_t iteration);
  IterationScope(const IterationScope&) = delete;
  IterationScope& operator=(const IterationScope&) = delete;
  ~IterationScope();

 private:
  uint64_t outer_;
};

}  // namespace octavo
