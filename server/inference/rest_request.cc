#include "server/inference/rest_request.h"

#include <new>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "kernels/errors.h"
#include "kernels/tensor.h"
#include "server/inference/bytes_tensor.h"
#include "server/inference/datatype.h"
#include "server/inference/json_elements.h"
#include "server/inference/json_reader.h"

namespace octavo {
namespace {

using Input = inference::ModelInferRequest::InferInputTensor;
using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

// No parameter that Octavo reads is a fraction, a list or an object, so those stay empty.
absl::Status ReadParameters(JsonValue object, Parameters& parameters) {
  return ReadObject("parameters", object,
                    [&](std::string_view key, JsonValue value) -> absl::Status {
                      inference::InferParameter& parameter = parameters[key];
                      const std::string_view token = JsonToken(value);
                      if (key == "binary_data" || key == "binary_data_output" || token == "true" ||
                          token == "false") {
                        ABSL_ASSIGN_OR_RETURN(const bool flag, ReadBool(key, value));
                        parameter.set_bool_param(flag);
                      } else if (token.starts_with('"')) {
                        parameter.set_string_param(value.get_wobbly_string().value());
                      } else if (int64_t number = 0; ParseJsonInteger(token, number)) {
                        parameter.set_int64_param(number);
                      } else if (uint64_t large = 0; absl::SimpleAtoi(token, &large)) {
                        parameter.set_uint64_param(large);
                      }
                      return absl::OkStatus();
                    });
}

absl::Status ReadOutput(JsonValue object, inference::ModelInferRequest& request) {
  auto& output = *request.add_outputs();
  return ReadObject("an output", object, [&](std::string_view key, JsonValue value) {
    if (key == "name") return ReadString("an output's name", value, *output.mutable_name());
    if (key == "parameters") return ReadParameters(value, *output.mutable_parameters());
    return absl::OkStatus();
  });
}

// Appends the strings of a list that nests no deeper than `depth`, and counts them.
absl::Status ReadBytesElements(JsonValue list, size_t depth, int64_t& count, std::string& raw) {
  return ReadList("data", list, [&](JsonValue value) {
    if (depth > 1 && JsonToken(value) == "[")
      return ReadBytesElements(value, depth - 1, count, raw);
    if (!JsonToken(value).starts_with('"')) {
      return WrongKind(absl::StrCat("element ", count), value, "a string");
    }
    AppendBytesElement(value.get_wobbly_string().value(), raw);
    ++count;
    return absl::OkStatus();
  });
}

class InputReader {
 public:
  InputReader(std::string binary, const TensorLimits& limits)
      : binary_(std::move(binary)), left_(binary_.size()), limits_(limits) {}

  absl::Status Read(JsonValue value, inference::ModelInferRequest& request) {
    if (JsonToken(value) != "{") return WrongKind("an input", value, "an object");
    Input& input = *request.add_inputs();
    absl::Status status = ReadInput(value.get_object(), input, *request.add_raw_input_contents());
    if (status.ok()) return status;
    return WithContext(status, input.name().empty()
                                   ? absl::StrCat("input ", request.inputs_size() - 1)
                                   : absl::StrCat("input '", input.name(), "'"));
  }

  absl::Status Finish() const {
    if (left_ == 0) return absl::OkStatus();
    return Invalid("the body ends with ", left_, " bytes that no binary_data_size accounts for");
  }

 private:
  absl::Status ReadInput(JsonObject object, Input& input, std::string& raw) {
    std::optional<Shape> shape;
    bool has_data = false;
    ABSL_RETURN_IF_ERROR(VisitMembers(object, [&](std::string_view key, JsonValue value) {
      has_data |= key == "data";
      if (key == "name") return ReadString(key, value, *input.mutable_name());
      if (key == "datatype") return ReadString(key, value, *input.mutable_datatype());
      if (key == "shape") return ReadShape(value, shape.emplace());
      if (key == "parameters") return ReadParameters(value, *input.mutable_parameters());
      return absl::OkStatus();
    }));
    if (input.name().empty()) return Invalid("name is missing");
    if (!shape) return Invalid("shape is missing");
    input.mutable_shape()->Assign(shape->begin(), shape->end());
    const std::optional<DataType> type = ParseDatatype(input.datatype());
    if (!type && input.datatype() != kBytesDatatype) {
      return Invalid("datatype is '", input.datatype(),
                     "' but must be one of BOOL, BYTES, UINT8 to UINT64, INT8 to INT64, FP16 to "
                     "FP64 and BF16");
    }
    ABSL_RETURN_IF_ERROR(limits_.Check(input.shape()));

    // This is refused later, in the same words as over gRPC.
    if (input.parameters().contains("shared_memory_region")) return absl::OkStatus();
    const auto size = input.parameters().find("binary_data_size");
    if (has_data == (size != input.parameters().end())) {
      return Invalid("needs either data or the parameter binary_data_size");
    }
    if (!has_data) return TakeBinary(size->second, type, *shape, raw);
    // The data may have come before its type.
    object.reset().value();
    const JsonValue data = object.find_field("data").value();
    if (!type) {
      int64_t count = 0;
      ABSL_RETURN_IF_ERROR(ReadBytesElements(data, shape->size(), count, raw));
      if (count == ElementCount(*shape)) return absl::OkStatus();
      return Invalid("shape ", FormatShape(*shape), " needs ", ElementCount(*shape),
                     " elements, but data has ", count);
    }
    ABSL_ASSIGN_OR_RETURN(JsonElements elements,
                          ReadJsonElements(data, {*type, input.datatype(), std::move(shape)}));
    raw = std::move(elements.bytes);
    return absl::OkStatus();
  }

  // BYTES has no `type`, and any size.
  absl::Status TakeBinary(const inference::InferParameter& size, std::optional<DataType> type,
                          const Shape& shape, std::string& raw) {
    if (!size.has_int64_param() || (!type && size.int64_param() < 0)) {
      return Invalid("binary_data_size must be a number of bytes");
    }
    const size_t bytes = type ? TensorInfo{*type, shape}.bytes() : size.int64_param();
    if (type && std::cmp_not_equal(size.int64_param(), bytes)) {
      return Invalid(DatatypeName(*type), FormatShape(shape), " needs ", bytes,
                     " bytes, but binary_data_size is ", size.int64_param());
    }
    if (bytes > left_) {
      return Invalid("binary_data_size is ", bytes, ", but ", left_,
                     " bytes are left after the JSON, whose length is in the header "
                     "Inference-Header-Content-Length");
    }
    if (bytes == binary_.size()) {
      raw = std::exchange(binary_, {});
    } else {
      raw.assign(binary_, binary_.size() - left_, bytes);
    }
    left_ -= bytes;
    return absl::OkStatus();
  }

  std::string binary_;
  size_t left_;
  const TensorLimits& limits_;
};

absl::Status ReadOptionalBody(std::string json, MemberVisitor visit) {
  return json.empty() ? absl::OkStatus() : ReadJsonBody(std::move(json), visit);
}

// Only the names of the parameters matter.
template <typename Request>
absl::Status ReadModelControl(std::string json, Request& request) {
  return ReadOptionalBody(std::move(json), [&](std::string_view key, JsonValue object) {
    if (key != "parameters") return absl::OkStatus();
    return ReadObject(key, object, [&](std::string_view name, JsonValue) {
      request.mutable_parameters()->try_emplace(name);
      return absl::OkStatus();
    });
  });
}

}  // namespace

size_t DecodingBytes(std::string_view json) {
  // The parser keeps four bytes for each mark and each value, and a value can become eight.
  constexpr size_t kBytesPerValue = 24;
  constexpr size_t kBytesPerObject = 384;
  size_t values = 0;
  size_t objects = 0;
  for (const char c : json) {
    values += c == ',' || c == '[' || c == ']' || c == ':' || c == '"' ? 1 : 0;
    objects += c == '{' ? 1 : 0;
  }
  return 3 * json.size() + values * kBytesPerValue + objects * kBytesPerObject;
}

absl::Status DecodeRestRequest(std::string json, std::string binary, const TensorLimits& limits,
                               inference::ModelInferRequest& request) {
  InputReader inputs(std::move(binary), limits);
  const auto read_input = [&](JsonValue value) { return inputs.Read(value, request); };
  const auto read_output = [&](JsonValue value) { return ReadOutput(value, request); };
  ABSL_RETURN_IF_ERROR(ReadJsonBody(std::move(json), [&](std::string_view key, JsonValue value) {
    if (key == "id") return ReadString(key, value, *request.mutable_id());
    if (key == "parameters") return ReadParameters(value, *request.mutable_parameters());
    if (key == "inputs") return ReadList(key, value, read_input);
    if (key == "outputs") return ReadList(key, value, read_output);
    return absl::OkStatus();
  }));
  return inputs.Finish();
}

absl::Status DecodeRestRequest(std::string json, inference::RepositoryIndexRequest& request) {
  return ReadOptionalBody(std::move(json),
                          [&](std::string_view key, JsonValue value) -> absl::Status {
                            if (key != "ready") return absl::OkStatus();
                            ABSL_ASSIGN_OR_RETURN(const bool ready, ReadBool(key, value));
                            request.set_ready(ready);
                            return absl::OkStatus();
                          });
}

absl::Status DecodeRestRequest(std::string json, inference::RepositoryModelLoadRequest& request) {
  return ReadModelControl(std::move(json), request);
}

absl::Status DecodeRestRequest(std::string json, inference::RepositoryModelUnloadRequest& request) {
  return ReadModelControl(std::move(json), request);
}

}  // namespace octavo
