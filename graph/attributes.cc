#include "graph/attributes.h"

namespace octavo {

int64_t Attributes::Int(std::string_view name, int64_t omitted) {
  return Find<int64_t>(name).value_or(omitted);
}

bool Attributes::Flag(std::string_view name, bool omitted) {
  return Int(name, omitted ? 1 : 0) != 0;
}

float Attributes::Float(std::string_view name, float omitted) {
  return Find<float>(name).value_or(omitted);
}

std::string Attributes::String(std::string_view name, std::string_view omitted) {
  return Find<std::string>(name).value_or(std::string(omitted));
}

std::vector<int64_t> Attributes::Ints(std::string_view name) {
  return Find<std::vector<int64_t>>(name).value_or(std::vector<int64_t>());
}

std::vector<std::string> Attributes::Unread() const {
  std::vector<std::string> names;
  for (const auto& [name, value] : values_) {
    if (!read_.contains(name)) names.push_back(name);
  }
  return names;
}

}  // namespace octavo
