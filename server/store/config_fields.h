// Sorts the fields of a config.pbtxt, ahead of protobuf's parser. That parser can skip a field that
// it does not know, but tells which only in prose.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace octavo {

// A field is named by its path, such as "dynamic_batching.preferred_batch_size".
struct ConfigFields {
  // The text without the fields below. Each token stays on its line.
  std::string rest;
  // Those on which no answer depends. Their values are not checked.
  std::set<std::string> ignored;
  // Those that Triton lacks.
  std::set<std::string> unknown;
};

absl::StatusOr<ConfigFields> SortConfigFields(std::string_view text);

}  // namespace octavo
