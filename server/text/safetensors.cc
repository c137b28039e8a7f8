#include "server/text/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "kernels/data_type.h"
#include "kernels/errors.h"

namespace octavo {
namespace {

template <typename T>
T LoadUnaligned(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

}  // namespace

absl::StatusOr<std::vector<float>> ReadSafetensor(std::string_view file, const std::string& name,
                                                  const Shape& shape) try {
  // The length of a JSON header, the header, and the data in which it gives ranges.
  constexpr size_t kLengthBytes = sizeof(uint64_t);
  if (file.size() < kLengthBytes ||
      LoadUnaligned<uint64_t>(file.data()) > file.size() - kLengthBytes) {
    return Invalid("it is not a whole safetensors file");
  }
  const auto header_bytes = LoadUnaligned<uint64_t>(file.data());
  const auto header = nlohmann::json::parse(file.substr(kLengthBytes, header_bytes));
  const std::string_view data = file.substr(kLengthBytes + header_bytes);
  if (!header.contains(name)) return Invalid("it has no ", name);
  const nlohmann::json& entry = header[name];
  const nlohmann::json& sizes = entry.at("shape");
  if (!std::equal(sizes.begin(), sizes.end(), shape.begin(), shape.end())) {
    return Invalid(name, " must have the shape ", FormatShape(shape), ", as config.json says");
  }
  const auto type = entry.at("dtype").get<std::string>();
  if (type != "F32" && type != "F16" && type != "BF16") {
    return Unsupported(name, " is ", type, " but must be F32, F16 or BF16");
  }
  const size_t size = type == "F32" ? 4 : 2;
  const size_t count = ElementCount(shape);
  const nlohmann::json& range = entry.at("data_offsets");
  if (!range.at(0).is_number_unsigned() || !range.at(1).is_number_unsigned()) {
    return Invalid("the data_offsets of ", name, " are not offsets");
  }
  const auto begin = range[0].get<size_t>();
  const auto end = range[1].get<size_t>();
  if (end > data.size() || begin > end || end - begin != count * size) {
    return Invalid("the bytes of ", name, " are not all in the file");
  }
  std::vector<float> values(count);
  const bool is_half = type == "F16";
  for (size_t i = 0; i < count; ++i) {
    const char* bytes = data.data() + begin + i * size;
    values[i] = size == 4 ? LoadUnaligned<float>(bytes)
                : is_half ? static_cast<float>(LoadUnaligned<Float16>(bytes))
                          : std::bit_cast<float>(uint32_t{LoadUnaligned<uint16_t>(bytes)} << 16);
  }
  return values;
} catch (const nlohmann::json::exception&) {
  return Invalid("its header is not that of a safetensors file");
}

}  // namespace octavo
