// Any bytes as the body of each REST request, with binary tensors after the first zero byte.
#include <algorithm>
#include <string>
#include <string_view>

#include "absl/log/check.h"
#include "server/inference/datatype.h"
#include "server/inference/json_elements.h"
#include "server/inference/rest_request.h"
#include "server/inference/rest_response.h"
#include "tests/fuzz/echo.h"

namespace {

// Writing loses only the payload of a NaN and the value of a true, so a second pass loses nothing.
void CheckRoundTrip(octavo::DataType type, std::string_view bytes) {
  std::string first;
  octavo::AppendJsonElements(type, bytes, first);
  const simdjson::padded_string padded(first);
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document document = parser.iterate(padded);
  const auto read = octavo::ReadJsonElements(document.get_value().value(), {type});
  CHECK_OK(read);
  std::string second;
  octavo::AppendJsonElements(type, read->bytes, second);
  CHECK_EQ(first, second);
}

template <typename Request>
void DecodeAs(std::string_view json) {
  Request request;
  octavo::DecodeRestRequest(std::string(json), request).IgnoreError();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view body(reinterpret_cast<const char*>(data), size);
  const std::string_view json = body.substr(0, body.find('\0'));
  DecodeAs<inference::RepositoryIndexRequest>(json);
  DecodeAs<inference::RepositoryModelLoadRequest>(json);

  inference::ModelInferRequest request;
  const std::string_view binary = body.substr(std::min(json.size() + 1, size));
  if (!octavo::DecodeRestRequest(std::string(json), std::string(binary), {}, request).ok())
    return 0;
  for (int i = 0; i < request.inputs_size(); ++i) {
    const auto type = octavo::ParseDatatype(request.inputs(i).datatype());
    CHECK(type || request.inputs(i).datatype() == "BYTES");
    if (type) CheckRoundTrip(*type, request.raw_input_contents(i));
  }
  if (auto response = octavo::testing::Echo(request, size)) {
    const simdjson::padded_string reply(
        octavo::EncodeRestResponse(request, *std::move(response)).json);
    simdjson::dom::parser parser;
    CHECK_EQ(parser.parse(reply).error(), simdjson::SUCCESS);
  }
  return 0;
}
