#pragma once

#include <cstddef>
#include <vector>

#include "graph/graph.h"
#include "graph/plan/plan.h"

namespace octavo {

struct ArenaLayout {
  // By ValueId.
  std::vector<Buffer> buffers;
  size_t bytes = 0;
};

// Places every value of a specialized graph. Values share memory when their lives do not overlap,
// and a view shares its input's.
ArenaLayout LayOutArena(const Graph& graph);

}  // namespace octavo
