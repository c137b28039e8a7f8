#include "server/core/model_loader.h"

#include <new>
#include <system_error>
#include <utility>

#include "kernels/errors.h"
#include "kernels/memory_budget.h"

namespace octavo {
namespace {

constexpr uint64_t kLargeModelBytes = uint64_t{64} << 20;

}  // namespace

ModelLoader::Result ModelLoader::Start(const std::string& name, int64_t version,
                                       const ModelConfig& config) {
  const auto promise = std::make_shared<std::promise<absl::StatusOr<LoadedModel>>>();
  Result result = promise->get_future();
  is_busy();
  const absl::MutexLock lock(mutex_);
  try {
    threads_.push_back(std::async(std::launch::async, [=, this, owned = promise]() mutable {
      std::exchange(owned, nullptr)->set_value(Load(name, version, config));
    }));
  } catch (const std::system_error& failure) {
    promise->set_value(absl::ResourceExhaustedError(failure.what()));
  }
  return result;
}

bool ModelLoader::is_busy() {
  const absl::MutexLock lock(mutex_);
  std::erase_if(threads_, [](const std::future<void>& thread) {
    return thread.wait_for(Clock::duration::zero()) == std::future_status::ready;
  });
  return !threads_.empty();
}

absl::StatusOr<LoadedModel> ModelLoader::Load(const std::string& name, int64_t version,
                                              const ModelConfig& config) try {
  std::unique_lock turn(large_turn_, std::defer_lock);
  const auto take_turn = [&](uint64_t bytes) {
    if (bytes >= kLargeModelBytes && !turn.owns_lock()) turn.lock();
  };
  ABSL_ASSIGN_OR_RETURN(StoredModel stored, store_.ReadModel(name, version, config, take_turn));
  ABSL_ASSIGN_OR_RETURN(Signature signature,
                        Signature::Create(stored.graph.inputs, stored.graph.outputs, config.tensors,
                                          stored.defaults));
  signature.text = std::move(stored.text);
  for (ServedTensor& output : signature.outputs) {
    const auto labels = stored.labels.find(output.port.name);
    if (labels == stored.labels.end()) continue;
    output.labels = labels->second;
    if (!output.labels.ok()) signature.warnings.emplace_back(output.labels.status().message());
  }
  LoadOptions options = options_;
  options.program.quantize = config.quantize;
  ABSL_ASSIGN_OR_RETURN(auto program, LoadProgram(std::move(stored.graph), options));
  return LoadedModel{std::move(program), std::make_shared<const Signature>(std::move(signature))};
} catch (const std::bad_alloc& failure) {
  return OutOfMemory(failure);
}

}  // namespace octavo
