// Walks the JSON of a REST request or of a file of tensors. Nothing in it is trusted. Each function
// throws simdjson_error if the text is not JSON, and `name` is for messages.
#pragma once

#include <simdjson.h>

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/shape.h"

namespace octavo {

using JsonObject = simdjson::ondemand::object;
using JsonValue = simdjson::ondemand::value;
using MemberVisitor = absl::FunctionRef<absl::Status(std::string_view key, JsonValue value)>;

// Visits the members of a request's body, and throws nothing but std::bad_alloc.
absl::Status ReadJsonBody(std::string json, MemberVisitor visit);

// These two leave out members that are null, and refuse a key that is given twice.
absl::Status VisitMembers(JsonObject& object, MemberVisitor visit);
absl::Status ReadObject(std::string_view name, JsonValue value, MemberVisitor visit);

// Not for a tensor's data, which may be far longer.
absl::Status ReadList(std::string_view name, JsonValue value,
                      absl::FunctionRef<absl::Status(JsonValue)> visit);
absl::Status ReadString(std::string_view name, JsonValue value, std::string& text);
absl::StatusOr<bool> ReadBool(std::string_view name, JsonValue value);
// The sizes are not checked.
absl::Status ReadShape(JsonValue list, Shape& shape);

absl::Status WrongKind(std::string_view name, JsonValue value, std::string_view kind);

}  // namespace octavo
