#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "server/core/model_store.h"

namespace octavo {

// Reads the text of the config.pbtxt in the folder `model`. Fails, by the field's name, for a
// setting that would change answers and that Octavo lacks. What it leaves out is as in `defaults`.
absl::StatusOr<ModelConfig> ParseTritonConfig(std::string_view text, std::string_view model,
                                              const ModelConfig& defaults = {});

}  // namespace octavo
