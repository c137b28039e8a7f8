#include "kernels/tensor.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/aligned_buffer.h"

namespace octavo {
namespace {

template <typename To>
std::vector<To> Convert(const Tensor& tensor) {
  std::vector<To> result(tensor.count());
  VisitType(tensor.type(), [&]<typename From>(From) {
    std::ranges::transform(tensor.values<From>(), result.begin(),
                           [](From value) { return static_cast<To>(value); });
  });
  return result;
}

}  // namespace

std::string FormatInfo(const TensorInfo& info) {
  return absl::StrCat(info.type, FormatShape(info.shape));
}

Tensor Tensor::Allocate(TensorInfo info) {
  const auto buffer = std::make_shared<AlignedBuffer>(info.bytes());
  return Share(std::move(info), std::shared_ptr<const void>(buffer, buffer->data()));
}

Tensor Tensor::Share(TensorInfo info, std::shared_ptr<const void> data) {
  Tensor tensor;
  tensor.info_ = std::move(info);
  tensor.data_ = std::move(data);
  return tensor;
}

Tensor Tensor::Copy(TensorInfo info, const void* data) {
  Tensor tensor = Allocate(std::move(info));
  std::copy_n(static_cast<const std::byte*>(data), tensor.bytes(), tensor.mutable_data());
  return tensor;
}

Tensor Tensor::View(TensorInfo info, const void* data) {
  Tensor tensor;
  tensor.info_ = std::move(info);
  tensor.data_ = std::shared_ptr<const void>(std::shared_ptr<void>(), data);
  return tensor;
}

std::vector<int64_t> Tensor::ToInts() const { return Convert<int64_t>(*this); }
std::vector<float> Tensor::ToFloats() const { return Convert<float>(*this); }

Tensor Tensor::Reshaped(Shape shape) const {
  Tensor tensor = *this;
  tensor.info_.shape = std::move(shape);
  return tensor;
}

bool Tensor::operator==(const Tensor& other) const {
  const auto characters = [](const Tensor& tensor) {
    return std::string_view(tensor.data<char>(), tensor.bytes());
  };
  return info_ == other.info_ && (data() == other.data() || characters(*this) == characters(other));
}

}  // namespace octavo
