// Any bytes as a RunRequest, with one operation or a program: checked, lowered, planned and run.
// Or, if the first byte says so, as the decisions that make a valid program, whose answer is
// checked.
#include "absl/log/check.h"
#include "tests/fuzz/small_limits.h"
#include "tests/generators/programs/call.h"
#include "tests/generators/programs/generate.h"

namespace octavo::testing {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (auto choices = Choices::FromFuzzer({reinterpret_cast<const char*>(data), size})) {
    CHECK_OK(CheckProgram(GenerateProgram(*choices)));
    return 0;
  }
  v1::RunRequest request;
  if (!request.ParseFromArray(data, static_cast<int>(size))) return -1;
  v1::RunResponse response;
  CallNewApi(request, kSmallLimits, {&response, 1}).IgnoreError();
  return 0;
}

}  // namespace octavo::testing
