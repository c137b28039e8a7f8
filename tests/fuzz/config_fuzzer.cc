// Any bytes as a config.pbtxt.
#include "absl/log/check.h"
#include "server/store/triton_config.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto config = octavo::ParseTritonConfig({reinterpret_cast<const char*>(data), size});
  if (config.ok()) CHECK_EQ(config->file_name.find('/'), std::string::npos);
  return 0;
}
