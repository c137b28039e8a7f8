// A dense row-major tensor. Copies share their bytes, which nobody changes once they are shared.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/data_type.h"
#include "kernels/shape.h"

namespace octavo {

struct TensorInfo {
  DataType type = DataType::kFloat32;
  Shape shape;

  size_t rank() const { return shape.size(); }
  int64_t count() const { return ElementCount(shape); }
  size_t bytes() const { return count() * ElementSize(type); }
  bool operator==(const TensorInfo&) const = default;
};

// "float32[1,3]"
std::string FormatInfo(const TensorInfo& info);

// Every shape given to a Tensor must have passed CheckShape.
class Tensor {
 public:
  Tensor() = default;

  // Uninitialized and aligned to a cache line.
  static Tensor Allocate(TensorInfo info);
  static Tensor Copy(TensorInfo info, const void* data);
  // Borrows `data`, which must be aligned for its type and outlive every copy of the result.
  static Tensor View(TensorInfo info, const void* data);
  // Shares `data`, which must be aligned for its type.
  static Tensor Share(TensorInfo info, std::shared_ptr<const void> data);

  template <typename T>
  static Tensor Of(Shape shape, const std::vector<T>& values) {
    Tensor tensor = Allocate({TypeOf<T>(), std::move(shape)});
    std::copy_n(values.begin(), tensor.count(), tensor.mutable_data<T>());
    return tensor;
  }
  template <typename T>
  static Tensor Scalar(T value) {
    return Copy({TypeOf<T>(), {}}, &value);
  }
  template <typename T>
  static Tensor Vector(const std::vector<T>& values) {
    return Of<T>({static_cast<int64_t>(values.size())}, values);
  }

  const TensorInfo& info() const { return info_; }
  DataType type() const { return info_.type; }
  const Shape& shape() const { return info_.shape; }
  int64_t count() const { return info_.count(); }
  size_t bytes() const { return info_.bytes(); }

  template <typename T = std::byte>
  const T* data() const {
    return static_cast<const T*>(data_.get());
  }
  // For filling a tensor just allocated.
  template <typename T = std::byte>
  T* mutable_data() {
    return const_cast<T*>(data<T>());
  }
  template <typename T>
  std::span<const T> values() const {
    return {data<T>(), static_cast<size_t>(count())};
  }

  // The elements, of whatever type, converted. ToInts is for integer and bool tensors.
  std::vector<int64_t> ToInts() const;
  std::vector<float> ToFloats() const;

  // The same bytes under a shape with as many elements.
  Tensor Reshaped(Shape shape) const;

  // Equal type, shape and bytes.
  bool operator==(const Tensor& other) const;

 private:
  TensorInfo info_{.shape = {0}};
  std::shared_ptr<const void> data_;
};

}  // namespace octavo
