#include "octavo/tensor.h"

#include <bit>

#include "absl/strings/str_cat.h"

namespace octavo::client {
namespace {

static_assert(std::endian::native == std::endian::little, "Tensor copies elements as they are");

// In the order of DataType.
constexpr std::string_view kTypeNames[] = {"BOOL",  "INT8",   "INT16",  "INT32",  "INT64",
                                           "UINT8", "UINT16", "UINT32", "UINT64", "FP16",
                                           "FP32",  "FP64",   "BF16"};

}  // namespace

std::string_view DataTypeName(DataType type) { return kTypeNames[static_cast<int>(type)]; }

absl::StatusOr<DataType> ParseDataType(std::string_view name) {
  for (size_t i = 0; i < std::size(kTypeNames); ++i) {
    if (kTypeNames[i] == name) return static_cast<DataType>(i);
  }
  return absl::UnimplementedError(absl::StrCat("datatype '", name, "' is not supported"));
}

absl::Status Tensor::CheckElements(DataType wanted, size_t element_bytes) const {
  if (type != wanted) {
    return absl::InvalidArgumentError(
        absl::StrCat("the tensor has type ", DataTypeName(type), ", not ", DataTypeName(wanted)));
  }
  if (data.size() % element_bytes != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat(data.size(), " bytes are not a whole number of ", DataTypeName(type)));
  }
  return absl::OkStatus();
}

}  // namespace octavo::client
