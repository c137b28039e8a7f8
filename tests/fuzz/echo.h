#pragma once

#include <algorithm>
#include <optional>

#include "absl/log/check.h"
#include "server/inference/classification.h"
#include "server/inference/datatype.h"
#include "server/inference/infer_codec.h"

namespace octavo::testing {

// The answer of a model that accepts the first few inputs as they come, and returns them. `size`
// is that of the bytes from which the request was made.
inline std::optional<inference::ModelInferResponse> Echo(
    const inference::ModelInferRequest& request, size_t size) {
  std::vector<Port> ports;
  for (int i = 0; i < std::min(request.inputs_size(), 3); ++i) {
    const auto& input = request.inputs(i);
    ports.push_back({input.name(), ParseDatatype(input.datatype()).value_or(DataType::kInt8)});
  }

  Signature signature = Signature::Create(ports, ports).value();
  for (ServedTensor& output : signature.outputs)
    output.labels = std::vector<std::string>{"first", "", "\"third\""};
  Job job;
  DecodeParameters(request, job).IgnoreError();
  CHECK(job.deadline >= job.arrival);
  const auto inputs = DecodeInputs(request, signature.inputs, {});
  const auto selected = SelectOutputs(request, signature.outputs);
  if (!inputs.ok() || !selected.ok()) return std::nullopt;
  if (!CheckClassification(request, signature.outputs, *selected).ok()) return std::nullopt;

  // Echoing the inputs reads every byte that they claim to have.
  std::vector<TensorInfo> infos;
  std::vector<std::string> outputs;
  for (const Tensor& input : *inputs) {
    CHECK_LE(input.bytes(), 8 * size);
    infos.push_back(input.info());
    outputs.emplace_back(input.data<char>(), input.bytes());
  }
  inference::ModelInferResponse response;
  response.set_id(request.id());
  CHECK_OK(EncodeOutputs({infos, std::move(outputs)}, signature.outputs, *selected, response));
  CHECK_EQ(response.raw_output_contents_size(), selected->size());
  const ClassificationOptions classes{.has_batch_axis = size % 2 == 0, .max_bytes = 1 << 20};
  if (!ApplyClassification(request, signature.outputs, *selected, classes, response).ok()) {
    return std::nullopt;
  }
  return response;
}

}  // namespace octavo::testing
