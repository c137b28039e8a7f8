// `octavo run`: one request from files, with no server.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/tools/outputs.h"
#include "server/tools/workload.h"

namespace octavo {

struct RunOptions {
  WorkloadOptions workload{.makes_up_inputs = false};
  int threads = 1;
  OutputOptions outputs;
  // NAME=FILE. An element passes within absolute + relative * |expected|.
  std::vector<std::string> expected;
  double absolute_tolerance = 1e-5;
  double relative_tolerance = 1e-4;
};

// Writes a few lines on each output to `out`. Fails if one is not as expected.
absl::Status RunModel(const RunOptions& options, std::ostream& out);

}  // namespace octavo
