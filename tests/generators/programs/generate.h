// Valid programs of the operator API at random, and what must hold of them.
#pragma once

#include "absl/status/status.h"
#include "tests/generators/choices.h"
#include "tests/generators/programs/program_builder.h"

namespace octavo::testing {

// Products of every family and geometry, whose weights repeat under other shapes, with the sums,
// clamps and conversions that fuse into them.
ProgramCase GenerateProgram(Choices& choices);

// A new OperatorApi must answer the request, twice, with the bytes of its operations run one by
// one. There is no tolerance. The uniform family defines every rounding, and wherever fusion
// reorders float arithmetic the generated scales are powers of two. The error prints the program.
absl::Status CheckProgram(const ProgramCase& generated);

}  // namespace octavo::testing
