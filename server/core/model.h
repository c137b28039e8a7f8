// One version of one model, as a repository last saw it. Immutable once shared: a reload makes a
// new Model, and requests that hold the old program finish on it.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "graph/plan/program.h"
#include "server/core/model_store.h"
#include "server/core/observer.h"
#include "server/core/signature.h"

namespace octavo {

struct Model {
  std::string name;
  // Empty for a folder that looks like a model but has no version.
  std::string version;
  ModelConfig config;
  std::shared_ptr<RequestObserver> observer;
  // Both are null unless the model can serve.
  std::shared_ptr<const Program> program;
  std::shared_ptr<const Signature> signature;
  // Why the files now in the store did not load. Earlier ones may still be serving.
  absl::Status error;
  bool unloaded = false;

  // FAILED_PRECONDITION, with the reason, unless the model can serve.
  absl::Status CheckReady() const;
};

struct LoadOptions {
  ProgramOptions program;
  // The most nodes on any path through the graph.
  size_t max_graph_depth = 100'000;
  // As the workers have, so that they can use the plan made by the warm-up.
  int kernel_threads = 1;
};

// Checks the limits, and makes a program that is warm.
absl::StatusOr<std::shared_ptr<const Program>> LoadProgram(Graph graph, const LoadOptions& options);

}  // namespace octavo
