#include "kernels/data_type.h"

#include <array>

namespace octavo {

size_t ElementSize(DataType type) {
  return VisitType(type, [](auto element) { return sizeof(element); });
}

std::string_view TypeName(DataType type) {
  static constexpr std::array<std::string_view, 13> kNames = {
      "bool",   "uint8", "int8",    "uint16",   "int16",   "uint32", "int32",
      "uint64", "int64", "float16", "bfloat16", "float32", "float64"};
  return kNames[static_cast<size_t>(type)];
}

}  // namespace octavo
