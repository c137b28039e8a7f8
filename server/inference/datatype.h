// The Open Inference Protocol's names for element types.
#pragma once

#include <optional>
#include <string_view>

#include "kernels/data_type.h"

namespace octavo {

// Such as "UINT8" or "FP32".
std::string_view DatatypeName(DataType type);
std::optional<DataType> ParseDatatype(std::string_view name);

}  // namespace octavo
