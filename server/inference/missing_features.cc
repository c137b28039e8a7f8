#include "server/inference/missing_features.h"

#include "kernels/errors.h"

namespace octavo {

std::vector<MissingFeature> MissingFeatures() {
  return {
      {"SystemSharedMemory",
       {"/v2/systemsharedmemory/*", "/v2/systemsharedmemory/region/*/*"},
       Unsupported("system shared memory is not supported; send tensors in the request")},
      {"CudaSharedMemory",
       {"/v2/cudasharedmemory/*", "/v2/cudasharedmemory/region/*/*"},
       Unsupported("CUDA shared memory is not supported; send tensors in the request")},
      {"TraceSetting",
       {"/v2/trace/setting", "/v2/models/*/trace/setting"},
       Unsupported("tracing is not supported; --log-level debug logs each request's times")},
      {"LogSettings",
       {"/v2/logging"},
       Unsupported("log settings are not supported; start the server with --log-level")},
      {"",
       {"/v2/models/*/generate", "/v2/models/*/generate_stream", "/v2/models/*/versions/*/generate",
        "/v2/models/*/versions/*/generate_stream"},
       Unsupported("text generation is not supported; send tensors to the model's infer route")},
  };
}

}  // namespace octavo
