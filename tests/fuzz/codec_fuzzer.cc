// Any bytes as a ModelInferRequest, to a model that accepts its first few inputs as they come.
#include <algorithm>

#include "absl/log/check.h"
#include "server/api/datatype.h"
#include "server/api/infer_codec.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  inference::ModelInferRequest request;
  if (!request.ParseFromArray(data, static_cast<int>(size))) return -1;
  std::vector<octavo::Port> ports;
  for (int i = 0; i < std::min(request.inputs_size(), 3); ++i) {
    const auto& input = request.inputs(i);
    ports.push_back(
        {input.name(), octavo::ParseDatatype(input.datatype()).value_or(octavo::DataType::kInt8)});
  }

  octavo::Job job;
  octavo::DecodeParameters(request, job).IgnoreError();
  CHECK(job.deadline >= job.arrival);
  const auto inputs = octavo::DecodeInputs(request, ports, {});
  const auto selected = octavo::SelectOutputs(request, ports);
  if (!inputs.ok() || !selected.ok()) return 0;

  // Echoing the inputs reads every byte that they claim to have.
  std::vector<octavo::TensorInfo> infos;
  std::vector<std::string> outputs;
  for (const octavo::Tensor& input : *inputs) {
    CHECK_LE(input.bytes(), 8 * size);
    infos.push_back(input.info());
    outputs.emplace_back(input.data<char>(), input.bytes());
  }
  inference::ModelInferResponse response;
  octavo::EncodeOutputs({infos, std::move(outputs)}, ports, *selected, response);
  CHECK_EQ(response.raw_output_contents_size(), selected->size());
  return 0;
}
