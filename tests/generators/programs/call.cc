#include "tests/generators/programs/call.h"

#include <future>
#include <memory>

#include "server/operators/operator_api.h"

namespace octavo::testing {

absl::Status CallNewApi(const v1::RunRequest& request, const ProgramOptions& options,
                        std::span<v1::RunResponse> responses) {
  static auto* const pool = new WorkerPool({}, 1);
  Observers observers;
  OperatorApi api(*pool, observers, {}, options);
  absl::Status first;
  for (v1::RunResponse& response : responses) {
    std::promise<absl::Status> promise;
    std::future<absl::Status> answered = promise.get_future();
    api.Run(std::make_unique<Job>(), request, response,
            [promise = std::move(promise)](const absl::Status& status) mutable {
              promise.set_value(status);
            });
    first.Update(answered.get());
  }
  return first;
}

}  // namespace octavo::testing
