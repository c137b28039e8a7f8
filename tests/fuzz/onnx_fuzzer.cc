// Any bytes as a model: imported, planned and run once, as the repository would.
#include "graph/onnx/import.h"
#include "server/core/model.h"
#include "tests/fuzz/small_limits.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  auto graph = octavo::ImportOnnxBytes({reinterpret_cast<const char*>(data), size});
  if (!graph.ok()) return 0;
  octavo::LoadProgram(*std::move(graph), {.program = octavo::testing::kSmallLimits}).IgnoreError();
  return 0;
}
