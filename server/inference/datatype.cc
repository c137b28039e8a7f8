#include "server/inference/datatype.h"

#include <algorithm>
#include <array>

namespace octavo {
namespace {

// In the order of DataType.
constexpr std::array<std::string_view, 13> kNames = {"BOOL",   "UINT8", "INT8",   "UINT16", "INT16",
                                                     "UINT32", "INT32", "UINT64", "INT64",  "FP16",
                                                     "BF16",   "FP32",  "FP64"};

}  // namespace

std::string_view DatatypeName(DataType type) { return kNames[static_cast<size_t>(type)]; }

std::optional<DataType> ParseDatatype(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<DataType>(found - kNames.begin());
}

}  // namespace octavo
