#include "server/operators/operator_tensor.h"

#include <utility>

#include "kernels/errors.h"

namespace octavo {
namespace {

constexpr std::pair<v1::DataType, DataType> kTypes[] = {
    {v1::DATA_TYPE_FLOAT32, DataType::kFloat32}, {v1::DATA_TYPE_INT8, DataType::kInt8},
    {v1::DATA_TYPE_UINT8, DataType::kUint8},     {v1::DATA_TYPE_INT16, DataType::kInt16},
    {v1::DATA_TYPE_UINT16, DataType::kUint16},   {v1::DATA_TYPE_INT32, DataType::kInt32},
};

}  // namespace

absl::StatusOr<DataType> DecodeType(v1::DataType type) {
  for (const auto& [theirs, ours] : kTypes) {
    if (theirs == type) return ours;
  }
  return Invalid("type is ", static_cast<int>(type), ", but must name an element type");
}

absl::StatusOr<Tensor> ViewTensor(const v1::Tensor& tensor, const TensorLimits& limits) {
  TensorInfo info{.shape = {tensor.shape().begin(), tensor.shape().end()}};
  ABSL_ASSIGN_OR_RETURN(info.type, DecodeType(tensor.type()));
  ABSL_RETURN_IF_ERROR(limits.Check(info.shape));
  if (tensor.data().size() != info.bytes()) {
    return Invalid("data has ", tensor.data().size(), " bytes, but ", FormatInfo(info), " takes ",
                   info.bytes());
  }
  return Tensor::View(std::move(info), tensor.data().data());
}

void EncodeTensor(const TensorInfo& info, std::string bytes, v1::Tensor& tensor) {
  for (const auto& [theirs, ours] : kTypes) {
    if (ours == info.type) tensor.set_type(theirs);
  }
  tensor.mutable_shape()->Assign(info.shape.begin(), info.shape.end());
  tensor.set_data(std::move(bytes));
}

}  // namespace octavo
