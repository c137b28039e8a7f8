#include "server/inference/bytes_tensor.h"

#include <cstring>

#include "kernels/errors.h"

namespace octavo {

absl::StatusOr<std::vector<std::string_view>> SplitBytesElements(std::string_view raw,
                                                                 int64_t count) {
  std::vector<std::string_view> elements;
  for (int64_t i = 0; i < count; ++i) {
    uint32_t length = 0;
    if (raw.size() < sizeof(length)) {
      return Invalid("its shape needs ", count, " elements, but its bytes hold ", i);
    }
    std::memcpy(&length, raw.data(), sizeof(length));
    raw.remove_prefix(sizeof(length));
    if (length > raw.size()) {
      return Invalid("element ", i, " claims ", length, " bytes, but ", raw.size(), " are left");
    }
    elements.push_back(raw.substr(0, length));
    raw.remove_prefix(length);
  }
  if (!raw.empty()) return Invalid(raw.size(), " bytes follow its ", count, " elements");
  return elements;
}

void AppendBytesElement(std::string_view element, std::string& raw) {
  const auto length = static_cast<uint32_t>(element.size());
  raw.append(reinterpret_cast<const char*>(&length), sizeof(length));
  raw.append(element);
}

}  // namespace octavo
