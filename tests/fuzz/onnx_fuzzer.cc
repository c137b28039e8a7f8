// Any bytes as a model: imported, planned and run once, as the repository would. Or, if the first
// byte says so, as the decisions that make a valid model, whose answers are then checked.
#include "absl/log/check.h"
#include "graph/onnx/import.h"
#include "server/core/model.h"
#include "tests/fuzz/small_limits.h"
#include "tests/generators/models/check.h"

namespace octavo::testing {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (std::optional<Choices> choices = Choices::FromFuzzer(bytes)) {
    const Focus focus = choices->Pick({Focus::kProducts, Focus::kLayers, Focus::kShapes});
    Coverage coverage;
    CHECK_OK(CheckModel(GenerateModel(*choices, focus), coverage));
  } else if (auto graph = ImportOnnxBytes(bytes); graph.ok()) {
    LoadProgram(*std::move(graph), {.program = kSmallLimits}).IgnoreError();
  }
  return 0;
}

}  // namespace octavo::testing
