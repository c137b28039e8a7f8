// How a text model reads its folder, which the store holds and watches.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace octavo {

inline constexpr std::string_view kTokenizerFile = "tokenizer.json";

// The bytes of the file at a path from the folder, or nothing if there is no such file.
using TextFiles =
    absl::FunctionRef<absl::StatusOr<std::optional<std::string>>(const std::string& path)>;

}  // namespace octavo
