// One JSON file of a model's folder. A file that is absent has no members, and null is absent too.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "server/text/text_files.h"

namespace octavo {

class JsonFile {
 public:
  // The first fault, in the file or in a member that is asked for, goes to `status`.
  JsonFile(TextFiles files, std::string path, absl::Status& status);

  bool exists() const { return !root_.is_null(); }
  const nlohmann::json& root() const { return root_; }

  // Null if absent. A key may lead through lists and objects, as in "0/type".
  const nlohmann::json* Find(std::string_view key) const;
  std::optional<bool> Bool(std::string_view key) const;
  std::optional<std::string> String(std::string_view key) const;
  // At least `least`. One too large for any model, which is how files say "no limit", is absent.
  std::optional<int64_t> Count(std::string_view key, int64_t least = 1) const;

  // Records that the member is not what it must be.
  void Refuse(std::string_view key, std::string_view wanted) const;

 private:
  const std::string path_;
  absl::Status& status_;
  nlohmann::json root_;
};

}  // namespace octavo
