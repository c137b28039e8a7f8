// What must hold of a generated model.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "tests/generators/models/generate.h"

namespace octavo::testing {

// What the checks have covered, so that a test can tell when they have gone slack.
struct Coverage {
  // Requests that the reference finds valid or invalid, and those on which it has no opinion.
  int64_t valid = 0;
  int64_t invalid = 0;
  int64_t undefined = 0;
  // Output elements of the fused runs, and those that the reference pins down: an integer to one
  // value, or a float to a thousandth of the largest in its tensor.
  int64_t elements = 0;
  int64_t pinned = 0;
};

// Imports the model and runs its requests. The error, which prints the model, says which of these
// does not hold:
//
// - A valid request is answered, and an invalid one refused, both fused and unfused.
// - Both answers lie within the reference's enclosure; see enclosure.h.
// - A program that has served other shapes gives the bytes, or the failure, that a new one gives,
//   whatever the order of the requests, alone and in batches.
absl::Status CheckModel(const ModelCase& generated, Coverage& coverage);

}  // namespace octavo::testing
