#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "server/core/model_store.h"

namespace octavo {

// Reads the text of the config.pbtxt in the folder `model`. Fails, by the field's name, for a
// setting that would change answers and that Octavo lacks.
absl::StatusOr<ModelConfig> ParseTritonConfig(std::string_view text, std::string_view model);

}  // namespace octavo
