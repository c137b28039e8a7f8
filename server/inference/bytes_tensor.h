// The protocol's BYTES datatype. In raw form each element is a 32-bit length and then its bytes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace octavo {

inline constexpr std::string_view kBytesDatatype = "BYTES";

// Views of `raw`, which must hold exactly so many elements.
absl::StatusOr<std::vector<std::string_view>> SplitBytesElements(std::string_view raw,
                                                                 int64_t count);

void AppendBytesElement(std::string_view element, std::string& raw);

}  // namespace octavo
