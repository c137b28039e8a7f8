// A node's untyped attributes, on their way into an operator's typed ones.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kernels/tensor.h"

namespace octavo {

struct Graph;
// A branch or a loop's body. Its last inputs stand for OperatorCall::captured.
using Subgraph = std::shared_ptr<const Graph>;

using AttributeValue = std::variant<int64_t, float, std::string, std::vector<int64_t>,
                                    std::vector<float>, std::vector<std::string>, Tensor, Subgraph>;
using AttributeMap = std::map<std::string, AttributeValue, std::less<>>;

// Remembers what was read, because an attribute that nobody read would be silently ignored.
class Attributes {
 public:
  explicit Attributes(AttributeMap values) : values_(std::move(values)) {}

  // Empty if absent. One of another type also gives empty, and stays unread.
  template <typename T>
  std::optional<T> Find(std::string_view name) {
    const auto found = values_.find(name);
    const T* value = found == values_.end() ? nullptr : std::get_if<T>(&found->second);
    if (value == nullptr) return std::nullopt;
    read_.insert(found->first);
    return *value;
  }

  int64_t Int(std::string_view name, int64_t omitted);
  bool Flag(std::string_view name, bool omitted = false);
  float Float(std::string_view name, float omitted);
  std::string String(std::string_view name, std::string_view omitted);
  // Empty if absent.
  std::vector<int64_t> Ints(std::string_view name);

  // For an attribute that cannot change an inference result.
  void Ignore(std::string_view name) { read_.emplace(name); }

  std::vector<std::string> Unread() const;

 private:
  AttributeMap values_;
  std::set<std::string, std::less<>> read_;
};

}  // namespace octavo
