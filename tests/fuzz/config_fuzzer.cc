// Any bytes as a config.pbtxt, for a model that has the tensors that it lists.
#include <algorithm>

#include "absl/log/check.h"
#include "server/core/signature.h"
#include "server/store/triton_config.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto config = octavo::ParseTritonConfig({reinterpret_cast<const char*>(data), size}, "m");
  if (!config.ok()) return 0;
  CHECK_EQ(config->file_name.find('/'), std::string::npos);

  std::vector<octavo::Port> ports;
  for (const auto& output : config->tensors.outputs) ports.push_back({output.name});
  const auto signature = octavo::Signature::Create(ports, ports, config->tensors);
  if (!signature.ok()) return 0;
  for (const octavo::ServedTensor& output : signature->outputs) {
    octavo::Shape shape = output.reshape.value_or(octavo::Shape());
    std::ranges::replace(shape, -1, 3);
    CHECK_EQ(octavo::ElementCount(output.ToClient(shape).value()), octavo::ElementCount(shape));
  }
  return 0;
}
