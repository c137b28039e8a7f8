#include "server/text/json_file.h"

#include <cmath>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "kernels/errors.h"
#include "server/core/log.h"

namespace octavo {
namespace {

constexpr size_t kMaxSettingsBytes = size_t{16} << 20;
constexpr double kLargestCount = 1 << 24;
constexpr size_t kMaxQuotedBytes = 60;

}  // namespace

JsonFile::JsonFile(TextFiles files, std::string path, absl::Status& status)
    : path_(std::move(path)), status_(status) {
  const absl::StatusOr<std::optional<std::string>> text = files(path_);
  status_.Update(text.status());
  if (!text.ok() || !text->has_value()) return;
  if ((*text)->size() > kMaxSettingsBytes) {
    status_.Update(
        Invalid(path_, " has ", (*text)->size(), " bytes; the limit is ", kMaxSettingsBytes));
    return;
  }
  try {
    root_ = nlohmann::json::parse(**text);
  } catch (const nlohmann::json::exception& error) {
    // It starts with the library's own code for the error, in brackets.
    const std::string_view message = error.what();
    status_.Update(Invalid(
        path_, " is not JSON in UTF-8: ", ToValidUtf8(message.substr(message.find(' ') + 1, 200))));
    return;
  }
  if (!root_.is_structured()) status_.Update(Invalid(path_, " must hold an object or a list"));
}

const nlohmann::json* JsonFile::Find(std::string_view key) const {
  const nlohmann::json* value = &root_;
  for (const std::string_view part : absl::StrSplit(key, '/')) {
    if (size_t index = 0; value->is_array() && absl::SimpleAtoi(part, &index)) {
      if (index >= value->size()) return nullptr;
      value = &(*value)[index];
    } else {
      const auto member = value->find(part);
      if (member == value->end()) return nullptr;
      value = &*member;
    }
  }
  return value->is_null() ? nullptr : value;
}

std::optional<bool> JsonFile::Bool(std::string_view key) const {
  const nlohmann::json* value = Find(key);
  if (value == nullptr) return std::nullopt;
  if (value->is_boolean()) return value->get<bool>();
  Refuse(key, "true or false");
  return std::nullopt;
}

std::optional<std::string> JsonFile::String(std::string_view key) const {
  const nlohmann::json* value = Find(key);
  if (value == nullptr) return std::nullopt;
  if (value->is_string()) return value->get<std::string>();
  Refuse(key, "a string");
  return std::nullopt;
}

std::optional<int64_t> JsonFile::Count(std::string_view key, int64_t least) const {
  const nlohmann::json* value = Find(key);
  if (value == nullptr) return std::nullopt;
  const double number = value->is_number() ? value->get<double>() : NAN;
  if (number > kLargestCount) return std::nullopt;
  if (number >= static_cast<double>(least) && number == std::floor(number)) {
    return static_cast<int64_t>(number);
  }
  Refuse(key, absl::StrCat("a whole number from ", least));
  return std::nullopt;
}

void JsonFile::Refuse(std::string_view key, std::string_view wanted) const {
  const nlohmann::json* value = Find(key);
  const std::string found = value == nullptr ? "missing"
                            : value->is_structured()
                                ? (value->is_array() ? "a list" : "an object")
                                : value->dump(-1, ' ', true).substr(0, kMaxQuotedBytes);
  status_.Update(Invalid(path_, ": ", key, " is ", found, " but must be ", wanted));
}

}  // namespace octavo
