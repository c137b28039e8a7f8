#include "server/inference/json_reader.h"

#include <new>

#include "absl/container/flat_hash_set.h"
#include "kernels/errors.h"
#include "server/inference/json_elements.h"
#include "server/inference/rest_request.h"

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

static_assert(kJsonPadding >= simdjson::SIMDJSON_PADDING);

absl::Status ReadJsonBody(std::string json, MemberVisitor visit) try {
  const size_t length = json.size();
  json.append(kJsonPadding, ' ');
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document document = parser.iterate(json.data(), length, json.size());
  JsonObject object;
  const simdjson::error_code error = document.get_object().get(object);
  if (error == simdjson::INCORRECT_TYPE) return Invalid("the body is not a JSON object");
  if (error != simdjson::SUCCESS) throw simdjson::simdjson_error(error);
  ABSL_RETURN_IF_ERROR(VisitMembers(object, visit));
  if (!document.at_end()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
  return absl::OkStatus();
} catch (const simdjson::simdjson_error& error) {
  if (error.error() == simdjson::MEMALLOC) throw std::bad_alloc();
  // The parser checks this too, but which of two faults it names depends on the CPU.
  if (!simdjson::validate_utf8(json)) return Invalid("the body is not UTF-8");
  return Invalid("the body is not valid JSON: ", error.what());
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
