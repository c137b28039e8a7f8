// Conversion between element types. It also lets a rarely hot kernel be written three times, for
// double, int64 and uint64, and serve all the types a chunk at a time.
#pragma once

#include <cstdint>

#include "kernels/data_type.h"

namespace octavo::cpu {

// As in C, except that a float goes to int64 first, saturating and with NaN as zero, on its way to
// a narrower integer.
void Cast(DataType from, const void* input, DataType to, void* output, int64_t count);

// How many widened elements a kernel keeps on its stack.
inline constexpr int64_t kWideChunk = 256;

// The one of float64, int64 and uint64 that holds every value of `type`.
constexpr DataType WideType(DataType type) {
  if (IsFloat(type)) return DataType::kFloat64;
  return type == DataType::kUint64 ? type : DataType::kInt64;
}

// Calls `visit` with a zero of the C++ type that holds WideType(type).
template <typename Visitor>
decltype(auto) VisitWideType(DataType type, Visitor&& visit) {
  if (IsFloat(type)) return visit(double{});
  return type == DataType::kUint64 ? visit(uint64_t{}) : visit(int64_t{});
}

}  // namespace octavo::cpu
