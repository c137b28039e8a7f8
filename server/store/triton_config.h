#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "server/core/model_store.h"

namespace octavo {

// Reads the text of a config.pbtxt. Fields that Octavo lacks end up in ModelConfig::ignored.
absl::StatusOr<ModelConfig> ParseTritonConfig(std::string_view text);

}  // namespace octavo
