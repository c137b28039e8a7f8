#include "server/inference/json_reader.h"

#include "absl/container/flat_hash_set.h"
#include "kernels/errors.h"
#include "server/inference/json_elements.h"

namespace octavo {
namespace {

constexpr size_t kMaxEntries = 1 << 16;

}  // namespace

absl::Status WrongKind(std::string_view name, JsonValue value, std::string_view kind) {
  return Invalid(name, " is ", DescribeJsonToken(JsonToken(value)), " but must be ", kind);
}

absl::Status VisitMembers(JsonObject& object, MemberVisitor visit) {
  absl::flat_hash_set<std::string_view> keys;
  for (auto member : object) {
    const std::string_view key = member.unescaped_key();
    if (!keys.insert(key).second) return Invalid("'", key, "' is given twice");
    if (keys.size() > kMaxEntries) return Invalid("an object has over ", kMaxEntries, " members");
    JsonValue value = member.value();
    if (JsonToken(value) == "null") continue;
    ABSL_RETURN_IF_ERROR(visit(key, value));
  }
  return absl::OkStatus();
}

absl::Status ReadObject(std::string_view name, JsonValue value, MemberVisitor visit) {
  if (JsonToken(value) != "{") return WrongKind(name, value, "an object");
  JsonObject object = value.get_object();
  return VisitMembers(object, visit);
}

absl::Status ReadList(std::string_view name, JsonValue value,
                      absl::FunctionRef<absl::Status(JsonValue)> visit) {
  if (JsonToken(value) != "[") return WrongKind(name, value, "a list");
  size_t count = 0;
  for (auto item : value.get_array()) {
    if (++count > kMaxEntries) return Invalid(name, " has over ", kMaxEntries, " entries");
    ABSL_RETURN_IF_ERROR(visit(item.value()));
  }
  return absl::OkStatus();
}

absl::Status ReadString(std::string_view name, JsonValue value, std::string& text) {
  if (!JsonToken(value).starts_with('"')) return WrongKind(name, value, "a string");
  text = value.get_string().value();
  return absl::OkStatus();
}

absl::StatusOr<bool> ReadBool(std::string_view name, JsonValue value) {
  const std::string_view token = JsonToken(value);
  if (token != "true" && token != "false") return WrongKind(name, value, "true or false");
  return token == "true";
}

absl::Status ReadShape(JsonValue list, Shape& shape) {
  return ReadList("shape", list, [&](JsonValue value) {
    if (ParseJsonInteger(JsonToken(value), shape.emplace_back())) return absl::OkStatus();
    return WrongKind("a size in shape", value, "a whole number");
  });
}

}  // namespace octavo
