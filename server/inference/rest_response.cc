#include "server/inference/rest_response.h"

#include <google/protobuf/json/json.h>

#include <algorithm>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/core/call_account.h"
#include "server/core/log.h"
#include "server/inference/bytes_tensor.h"
#include "server/inference/datatype.h"
#include "server/inference/json_elements.h"

namespace octavo {
namespace {

constexpr size_t kJsonBytesPerOutput = 256;

template <typename Message>
bool ReadFlag(const Message& message, std::string_view name, bool otherwise) {
  const auto found = message.parameters().find(name);
  return found == message.parameters().end() ? otherwise : found->second.bool_param();
}

bool WantsBinary(const inference::ModelInferRequest& request, int output) {
  const bool all = ReadFlag(request, "binary_data_output", false);
  return request.outputs().empty() ? all : ReadFlag(request.outputs(output), "binary_data", all);
}

void AppendJsonStrings(std::string_view raw, int64_t count, std::string& json) {
  const auto append = [](std::string* out, std::string_view text) { *out += QuoteJson(text); };
  absl::StrAppend(&json, "[", absl::StrJoin(SplitBytesElements(raw, count).value(), ",", append),
                  "]");
}

}  // namespace

bool WantsText(const inference::ModelInferRequest& request) {
  for (int i = 0; i < std::max(request.outputs_size(), 1); ++i) {
    if (!WantsBinary(request, i)) return true;
  }
  return false;
}

size_t MostJsonBytes(const inference::ModelInferRequest& request,
                     const inference::ModelInferResponse& response) {
  size_t bytes = 0;
  for (int i = 0; i < response.outputs_size(); ++i) {
    const auto& output = response.outputs(i);
    // A byte of BYTES takes at most as much text as one of UINT8.
    const DataType type = ParseDatatype(output.datatype()).value_or(DataType::kUint8);
    const TensorInfo info{
        type,
        {std::ssize(response.raw_output_contents(i)) / static_cast<int64_t>(ElementSize(type))}};
    bytes += kJsonBytesPerOutput + (WantsBinary(request, i) ? 0 : MostTextBytes(info));
  }
  return bytes;
}

RestResponse EncodeRestResponse(const inference::ModelInferRequest& request,
                                inference::ModelInferResponse response) {
  RestResponse rest;
  std::string& json = rest.json;
  // Growing would copy it. What stays unwritten is never resident.
  json.reserve(MostJsonBytes(request, response) + response.id().size() + kJsonBytesPerOutput);
  absl::StrAppend(&json, R"({"model_name":)", QuoteJson(response.model_name()),
                  R"(,"model_version":")", response.model_version(), "\"");
  if (!response.id().empty()) absl::StrAppend(&json, R"(,"id":)", QuoteJson(response.id()));
  json += R"(,"outputs":[)";
  for (int i = 0; i < response.outputs_size(); ++i) {
    const auto& output = response.outputs(i);
    std::string& raw = *response.mutable_raw_output_contents(i);
    absl::StrAppend(&json, i > 0 ? "," : "", R"({"name":)", QuoteJson(output.name()),
                    R"(,"datatype":")", output.datatype(), R"(","shape":[)",
                    absl::StrJoin(output.shape(), ","), "],");
    if (WantsBinary(request, i)) {
      absl::StrAppend(&json, R"("parameters":{"binary_data_size":)", raw.size(), "}");
      rest.binary.push_back(std::move(raw));
    } else if (output.datatype() == kBytesDatatype) {
      json += R"("data":)";
      AppendJsonStrings(raw, ElementCount(output.shape()), json);
    } else {
      json += R"("data":)";
      AppendJsonElements(ParseDatatype(output.datatype()).value_or(DataType::kUint8), raw, json);
    }
    json += '}';
  }
  json += "]}";
  return rest;
}

std::string ToRestJson(const google::protobuf::Message& message) {
  google::protobuf::json::PrintOptions options;
  options.always_print_fields_with_no_presence = true;
  options.preserve_proto_field_names = true;
  options.unquote_int64_if_possible = true;
  std::string json;
  CHECK_OK(google::protobuf::json::MessageToJsonString(message, &json, options));
  return json;
}

}  // namespace octavo
