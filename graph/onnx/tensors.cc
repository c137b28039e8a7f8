#include "graph/onnx/tensors.h"

#include <algorithm>
#include <bit>
#include <memory>

#include "absl/strings/numbers.h"
#include "graph/onnx/problems.h"
#include "graph/type_code.h"
#include "kernels/cpu/cast.h"
#include "kernels/low_bit/codes.h"

namespace octavo::onnx_import {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX stores raw data little-endian");

absl::StatusOr<Tensor> ReadExternal(const onnx::TensorProto& proto, const TensorInfo& info,
                                    ExternalData& external) {
  ExternalRange range;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") range.location = entry.value();
    if (entry.key() == "checksum") range.checksum = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    uint64_t& number = entry.key() == "offset" ? range.offset : range.length.emplace();
    if (!absl::SimpleAtoi(entry.value(), &number)) {
      return Invalid("external ", entry.key(), " '", entry.value(), "' is not a byte count");
    }
  }
  return external.Read(range, info);
}

absl::StatusOr<Tensor> TakeRaw(onnx::TensorProto& proto, const TensorInfo& info) {
  const std::unique_ptr<std::string> raw(proto.release_raw_data());
  if (raw->size() == info.bytes()) return Tensor::Copy(info, raw->data());
  return Invalid("has ", raw->size(), " bytes but ", FormatInfo(info), " takes ", info.bytes());
}

template <typename T>
absl::StatusOr<Tensor> TakeField(google::protobuf::RepeatedField<T>* field,
                                 const TensorInfo& info) {
  google::protobuf::RepeatedField<T> values;
  values.Swap(field);
  if (values.size() != info.count()) {
    return Invalid("has ", values.size(), " values but ", FormatInfo(info), " takes ",
                   info.count());
  }
  Tensor tensor = Tensor::Allocate(info);
  // A 16-bit float is listed as its bits.
  const DataType listed = IsHalf(info.type) ? DataType::kUint16 : info.type;
  cpu::Cast(TypeOf<T>(), values.data(), listed, tensor.mutable_data(), info.count());
  return tensor;
}

absl::StatusOr<Tensor> TakeData(onnx::TensorProto& proto, const TensorInfo& info,
                                ExternalData& external) {
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    return ReadExternal(proto, info, external);
  }
  if (!proto.raw_data().empty()) return TakeRaw(proto, info);
  if (info.type == DataType::kFloat32) return TakeField(proto.mutable_float_data(), info);
  if (info.type == DataType::kFloat64) return TakeField(proto.mutable_double_data(), info);
  if (info.type == DataType::kInt64) return TakeField(proto.mutable_int64_data(), info);
  if (info.type == DataType::kUint32 || info.type == DataType::kUint64) {
    return TakeField(proto.mutable_uint64_data(), info);
  }
  return TakeField(proto.mutable_int32_data(), info);
}

absl::StatusOr<Tensor> TakeFourBits(onnx::TensorProto& proto, ExternalData& external) {
  const bool is_signed = proto.data_type() == onnx::TensorProto::INT4;
  const TensorInfo info{is_signed ? DataType::kInt8 : DataType::kUint8,
                        Shape(proto.dims().begin(), proto.dims().end())};
  ABSL_RETURN_IF_ERROR(CheckShape(info.shape));
  const int64_t count = info.count();
  ABSL_ASSIGN_OR_RETURN(const Tensor pairs,
                        TakeData(proto, {DataType::kUint8, {CeilDiv(count, 2)}}, external));
  const low_bit::Codes codes{pairs.data<uint8_t>(), 4, 4, is_signed};
  Tensor tensor = Tensor::Allocate(info);
  auto* values = tensor.mutable_data<uint8_t>();
  for (int64_t i = 0; i < count; ++i) values[i] = codes[i] - codes.offset();
  return tensor;
}

// Early writers left the type out.
onnx::AttributeProto::AttributeType KindOf(const onnx::AttributeProto& proto) {
  if (proto.type() != onnx::AttributeProto::UNDEFINED) return proto.type();
  if (proto.has_i()) return onnx::AttributeProto::INT;
  if (proto.has_f()) return onnx::AttributeProto::FLOAT;
  if (proto.has_s()) return onnx::AttributeProto::STRING;
  return proto.floats().empty() ? onnx::AttributeProto::INTS : onnx::AttributeProto::FLOATS;
}

}  // namespace

bool HasFourBits(const onnx::TensorProto& proto) {
  return proto.data_type() == onnx::TensorProto::INT4 ||
         proto.data_type() == onnx::TensorProto::UINT4;
}

absl::StatusOr<Tensor> TakeTensor(onnx::TensorProto& proto, ExternalData& external) {
  if (HasFourBits(proto)) return TakeFourBits(proto, external);
  ABSL_ASSIGN_OR_RETURN(const DataType type, TypeFromCode(proto.data_type()));
  const TensorInfo info{type, Shape(proto.dims().begin(), proto.dims().end())};
  ABSL_RETURN_IF_ERROR(CheckShape(info.shape));
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, TakeData(proto, info, external));
  if (type == DataType::kBool) {
    // A C++ bool may only hold 0 or 1.
    cpu::Cast(DataType::kUint8, tensor.data(), type, tensor.mutable_data(), tensor.count());
  }
  return tensor;
}

absl::StatusOr<AttributeValue> ReadAttribute(const onnx::AttributeProto& proto) {
  switch (KindOf(proto)) {
    case onnx::AttributeProto::INT:
      return proto.i();
    case onnx::AttributeProto::FLOAT:
      return proto.f();
    case onnx::AttributeProto::STRING:
      return proto.s();
    case onnx::AttributeProto::INTS:
      return std::vector(proto.ints().begin(), proto.ints().end());
    case onnx::AttributeProto::FLOATS:
      return std::vector(proto.floats().begin(), proto.floats().end());
    case onnx::AttributeProto::STRINGS:
      return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
    default:
      return Unsupported("kind ", onnx::AttributeProto::AttributeType_Name(proto.type()),
                         " is not supported");
  }
}

absl::StatusOr<Port> ReadPort(const onnx::ValueInfoProto& proto) {
  if (proto.name().empty() || !IsUtf8(proto.name())) return Invalid("needs a name in UTF-8");
  const onnx::TypeProto& type = proto.type();
  if (type.value_case() != onnx::TypeProto::VALUE_NOT_SET && !type.has_tensor_type()) {
    return Unsupported(
        "sequences, maps, optionals and sparse tensors are not supported as a model's inputs and "
        "outputs");
  }
  Port port{.name = proto.name()};
  if (type.tensor_type().elem_type() != onnx::TensorProto::UNDEFINED) {
    ABSL_ASSIGN_OR_RETURN(port.type, TypeFromCode(type.tensor_type().elem_type()));
  }
  if (type.tensor_type().has_shape()) {
    Shape& shape = port.shape.emplace();
    Shape fixed;
    for (const auto& dimension : type.tensor_type().shape().dim()) {
      const bool is_fixed = dimension.has_dim_value() && dimension.dim_value() >= 0;
      shape.push_back(is_fixed ? dimension.dim_value() : -1);
      fixed.push_back(is_fixed ? dimension.dim_value() : 1);
    }
    ABSL_RETURN_IF_ERROR(CheckShape(fixed));
  }
  return port;
}

}  // namespace octavo::onnx_import
