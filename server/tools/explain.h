// `octavo explain`: the steps that a model becomes, and what each costs.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "server/tools/workload.h"

namespace octavo {

struct ExplainOptions {
  WorkloadOptions workload;
  int threads = 1;
  bool profile = false;
  // Of the profile.
  int batch = 1;
  double seconds = 1;
  bool json = false;
};

// Returns the report.
absl::StatusOr<std::string> Explain(const ExplainOptions& options);

}  // namespace octavo
