#include "graph/type_code.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "kernels/errors.h"

namespace octavo {
namespace {

// By code, in the spelling of TypeName.
constexpr auto kOnnxTypeNames = std::to_array<std::string_view>(
    {"undefined",      "float32",  "uint8",        "int8",           "uint16",
     "int16",          "int32",    "int64",        "string",         "bool",
     "float16",        "float64",  "uint32",       "uint64",         "complex64",
     "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
     "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",     "float8e8m0",
     "uint2",          "int2"});

}  // namespace

absl::StatusOr<DataType> TypeFromCode(int64_t code) {
  if (code <= 0 || code >= std::ssize(kOnnxTypeNames)) {
    return Invalid(code, " is not the code of an element type");
  }
  for (int index = 0; index <= static_cast<int>(DataType::kFloat64); ++index) {
    const auto type = static_cast<DataType>(index);
    if (TypeName(type) == kOnnxTypeNames[code]) return type;
  }
  return Unsupported("type ", kOnnxTypeNames[code], " is not supported");
}

int64_t TypeCode(DataType type) {
  return std::ranges::find(kOnnxTypeNames, TypeName(type)) - kOnnxTypeNames.begin();
}

}  // namespace octavo
