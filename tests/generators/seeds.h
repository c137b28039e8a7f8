#pragma once

#include <cstdlib>
#include <ranges>

namespace octavo::testing {

// The first `count` seeds. OCTAVO_TEST_ROUND=N gives the N-th run of as many, for a longer search.
inline auto Seeds(int count) {
  const char* round = std::getenv("OCTAVO_TEST_ROUND");
  const int first = round == nullptr ? 0 : std::atoi(round) * count;
  return std::views::iota(first, first + count);
}

}  // namespace octavo::testing
