// Any bytes as a RunRequest, with one operation or a program: checked, lowered, planned and run.
#include <future>

#include "server/operators/operator_api.h"
#include "tests/fuzz/small_limits.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  octavo::v1::RunRequest request;
  if (!request.ParseFromArray(data, static_cast<int>(size))) return -1;

  static auto* const pool = new octavo::WorkerPool({}, 1);
  octavo::Observers observers;
  // New each time, so that no input depends on what an earlier one left in the caches.
  octavo::OperatorApi api(*pool, observers, {}, octavo::testing::kSmallLimits);
  octavo::v1::RunResponse response;
  std::promise<void> promise;
  const std::future<void> answered = promise.get_future();
  api.Run(std::make_unique<octavo::Job>(), request, response,
          [promise = std::move(promise)](const absl::Status&) mutable { promise.set_value(); });
  answered.wait();
  return 0;
}
