// The tensors that a client sends and receives.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace octavo::client {

// Operators take only kFloat32, the 8-bit and 16-bit integers, and kInt32.
enum class DataType {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat16,
  kFloat32,
  kFloat64,
  kBfloat16,
};

// The Open Inference Protocol's names, such as "UINT8" and "FP32".
std::string_view DataTypeName(DataType type);
absl::StatusOr<DataType> ParseDataType(std::string_view name);

// The C++ types that a tensor can hold. The 16-bit floats have none, and travel as Tensor::data.
constexpr DataType DataTypeOf(bool) { return DataType::kBool; }
constexpr DataType DataTypeOf(int8_t) { return DataType::kInt8; }
constexpr DataType DataTypeOf(int16_t) { return DataType::kInt16; }
constexpr DataType DataTypeOf(int32_t) { return DataType::kInt32; }
constexpr DataType DataTypeOf(int64_t) { return DataType::kInt64; }
constexpr DataType DataTypeOf(uint8_t) { return DataType::kUint8; }
constexpr DataType DataTypeOf(uint16_t) { return DataType::kUint16; }
constexpr DataType DataTypeOf(uint32_t) { return DataType::kUint32; }
constexpr DataType DataTypeOf(uint64_t) { return DataType::kUint64; }
constexpr DataType DataTypeOf(float) { return DataType::kFloat32; }
constexpr DataType DataTypeOf(double) { return DataType::kFloat64; }
template <typename T>
DataType DataTypeOf(T) = delete;

// A dense tensor that owns its bytes.
//
//   Tensor matrix = Tensor::Of<int8_t>({1, 2, 3, 4}, {2, 2});
//   Tensor image = Tensor::Of(pixels, {1, 3, 224, 224});
struct Tensor {
  DataType type = DataType::kFloat32;
  std::vector<int64_t> shape;
  // Row-major and little-endian.
  std::string data;

  // Copies a container, which makes a vector if no shape is given. The server refuses a shape that
  // does not hold as many values.
  template <std::ranges::sized_range Range>
  static Tensor Of(const Range& values, std::vector<int64_t> shape = {}) {
    using T = std::ranges::range_value_t<Range>;
    if (shape.empty()) shape.push_back(std::ranges::ssize(values));
    std::string data(std::ranges::size(values) * sizeof(T), '\0');
    for (char* next = data.data(); const T value : values) {
      std::memcpy(std::exchange(next, next + sizeof(T)), &value, sizeof(T));
    }
    return {DataTypeOf(T{}), std::move(shape), std::move(data)};
  }
  template <typename T>
  static Tensor Of(std::initializer_list<T> values, std::vector<int64_t> shape = {}) {
    return Of(std::views::all(values), std::move(shape));
  }
  template <typename T>
  static Tensor Scalar(T value) {
    return {DataTypeOf(value), {}, Of({value}).data};
  }

  // Copies out the elements. Fails unless they have type T.
  template <typename T>
  absl::StatusOr<std::vector<T>> Values() const {
    if (absl::Status status = CheckElements(DataTypeOf(T{}), sizeof(T)); !status.ok())
      return status;
    if constexpr (std::is_same_v<T, bool>) {
      return std::vector<bool>(data.begin(), data.end());
    } else {
      std::vector<T> values(data.size() / sizeof(T));
      std::ranges::copy(data, reinterpret_cast<char*>(values.data()));
      return values;
    }
  }

  bool operator==(const Tensor&) const = default;

 private:
  absl::Status CheckElements(DataType wanted, size_t element_bytes) const;
};

// By name.
using Tensors = std::map<std::string, Tensor>;

}  // namespace octavo::client
