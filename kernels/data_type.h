// Element types, and the bridge between them and C++ types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "kernels/bfloat16.h"

namespace octavo {

enum class DataType : uint8_t {
  kBool,
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kUint32,
  kInt32,
  kUint64,
  kInt64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
};

using Float16 = _Float16;

// Calls `visit` with a zero of the C++ type that holds `type`.
template <typename Visitor>
decltype(auto) VisitType(DataType type, Visitor&& visit) {
  // clang-format off
  switch (type) {
    case DataType::kBool: return visit(bool{});
    case DataType::kUint8: return visit(uint8_t{});
    case DataType::kInt8: return visit(int8_t{});
    case DataType::kUint16: return visit(uint16_t{});
    case DataType::kInt16: return visit(int16_t{});
    case DataType::kUint32: return visit(uint32_t{});
    case DataType::kInt32: return visit(int32_t{});
    case DataType::kUint64: return visit(uint64_t{});
    case DataType::kInt64: return visit(int64_t{});
    case DataType::kFloat16: return visit(Float16{});
    case DataType::kBfloat16: return visit(Bfloat16{});
    case DataType::kFloat32: return visit(float{});
    case DataType::kFloat64: break;
  }
  // clang-format on
  return visit(double{});
}

template <typename T>
constexpr DataType TypeOf() {
  if constexpr (std::is_same_v<T, bool>) return DataType::kBool;
  if constexpr (std::is_same_v<T, uint8_t>) return DataType::kUint8;
  if constexpr (std::is_same_v<T, int8_t>) return DataType::kInt8;
  if constexpr (std::is_same_v<T, uint16_t>) return DataType::kUint16;
  if constexpr (std::is_same_v<T, int16_t>) return DataType::kInt16;
  if constexpr (std::is_same_v<T, uint32_t>) return DataType::kUint32;
  if constexpr (std::is_same_v<T, int32_t>) return DataType::kInt32;
  if constexpr (std::is_same_v<T, uint64_t>) return DataType::kUint64;
  if constexpr (std::is_same_v<T, int64_t>) return DataType::kInt64;
  if constexpr (std::is_same_v<T, Float16>) return DataType::kFloat16;
  if constexpr (std::is_same_v<T, Bfloat16>) return DataType::kBfloat16;
  if constexpr (std::is_same_v<T, float>) return DataType::kFloat32;
  return DataType::kFloat64;
}

size_t ElementSize(DataType type);

// NumPy's name for the type, such as "uint8" or "float32".
std::string_view TypeName(DataType type);

constexpr bool IsFloat(DataType type) { return type >= DataType::kFloat16; }
constexpr bool IsHalf(DataType type) {
  return type == DataType::kFloat16 || type == DataType::kBfloat16;
}
constexpr bool IsInteger(DataType type) { return type != DataType::kBool && !IsFloat(type); }
constexpr bool IsEightBit(DataType type) {
  return type == DataType::kUint8 || type == DataType::kInt8;
}

template <typename Sink>
void AbslStringify(Sink& sink, DataType type) {
  sink.Append(TypeName(type));
}

}  // namespace octavo
