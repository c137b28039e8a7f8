// Any bytes as a ModelInferRequest.
#include "tests/fuzz/echo.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  inference::ModelInferRequest request;
  if (!request.ParseFromArray(data, static_cast<int>(size))) return -1;
  octavo::testing::Echo(request, size);
  return 0;
}
