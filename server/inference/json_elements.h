// A tensor's elements as JSON. NaN and the infinities are written as protobuf's strings, and read
// in that form or bare. 64-bit integers may be in quotes too.
#pragma once

#include <simdjson.h>

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "kernels/data_type.h"
#include "kernels/shape.h"

namespace octavo {

struct JsonElements {
  Shape shape;
  // Row-major.
  std::string bytes;
};

// What the elements must be.
struct JsonElementsFormat {
  DataType type;
  // For messages.
  std::string_view type_name;
  // If set, it has passed CheckShape, and the list may be flat. Otherwise the nesting is the shape.
  std::optional<Shape> shape;
};

// Throws simdjson_error if the text is not JSON.
absl::StatusOr<JsonElements> ReadJsonElements(simdjson::ondemand::value data,
                                              const JsonElementsFormat& format);

// A flat list, from which reading doubles and casting them gives the same bytes.
void AppendJsonElements(DataType type, std::string_view bytes, std::string& json);

// The text of a scalar, or the bracket that opens anything else.
std::string_view JsonToken(simdjson::ondemand::value& value);

// The same, for a message.
std::string DescribeJsonToken(std::string_view token);

// False unless the token is a whole number that fits.
bool ParseJsonInteger(std::string_view token, int64_t& value);

}  // namespace octavo
