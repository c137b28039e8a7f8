#pragma once

#include <chrono>
#include <cstdint>

namespace octavo {

// How plans were come by. Each stage of each request counts once.
struct PlanningCounts {
  // Its shapes had been seen.
  uint64_t hits = 0;
  // They were new, but of a known class.
  uint64_t bindings = 0;
  // The passes ran, or the request was invalid.
  uint64_t compilations = 0;
  // Spent on the last two.
  std::chrono::steady_clock::duration time{};
};

}  // namespace octavo
