#pragma once

#include <span>

#include "absl/status/status.h"
#include "graph/plan/program_options.h"
#include "octavo/v1/operator_service.pb.h"

namespace octavo::testing {

// Sends `request` to a new OperatorApi, whose caches are empty, once for each of the responses.
// Returns the first failure.
absl::Status CallNewApi(const v1::RunRequest& request, const ProgramOptions& options,
                        std::span<v1::RunResponse> responses);

}  // namespace octavo::testing
