#pragma once

#include "graph/plan/program_options.h"

namespace octavo::testing {

// Small enough that every program which passes them runs quickly.
inline constexpr ProgramOptions kSmallLimits{.max_output_bytes = 1 << 18,
                                             .max_arena_bytes = 1 << 20};

}  // namespace octavo::testing
