// The calls of Triton's protocol that Octavo does not implement.
#pragma once

#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace octavo {

struct MissingFeature {
  // What the names of its gRPC methods start with, if it has any.
  std::string_view method_prefix;
  // Its REST routes. A `*` stands for one segment.
  std::vector<std::string_view> paths;
  // UNIMPLEMENTED, with the feature and what to do without it.
  absl::Status refusal;
};

std::vector<MissingFeature> MissingFeatures();

}  // namespace octavo
