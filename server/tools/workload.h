// A model and one request for it, as the command-line tools are given them.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/plan/program.h"
#include "graph/plan/trace.h"

namespace octavo {

struct WorkloadOptions {
  std::filesystem::path model;
  // NAME=FILE
  std::vector<std::string> inputs;
  // NAME=1x3x224x224, or sizes alone for every input whose shape the model leaves open.
  std::vector<std::string> shapes;
  // Whether an input with no file gets made-up data, or is an error.
  bool makes_up_inputs = true;
  bool unfused = false;
  // As in ProgramOptions.
  bool quantize = false;
  const product::SumKernel* forced_kernel = nullptr;
};

struct Workload {
  std::shared_ptr<const Program> program;
  std::vector<Tensor> inputs;
};

absl::StatusOr<Workload> LoadWorkload(const WorkloadOptions& options);

// The steps that the workload takes on the calling thread. Only a program with stages has to run to
// show them. A failure also names the shapes, which may have been guessed.
absl::StatusOr<Trace> TraceWorkload(const Workload& workload);

// Reads each NAME=FILE.npy or NAME=FILE.json into the place of the port with that name. The name
// may be left out if there is only one port, or if the JSON has names. `role` is "input" or
// "output".
absl::StatusOr<std::vector<std::optional<Tensor>>> ReadNamedTensors(
    std::span<const std::string> arguments, std::span<const Port> ports, std::string_view role);

// Makes up data for each input that is not given. `shapes` is as in WorkloadOptions.
absl::StatusOr<std::vector<Tensor>> CompleteInputs(const std::vector<Port>& declared,
                                                   std::span<const std::optional<Tensor>> given,
                                                   std::span<const std::string> shapes,
                                                   uint32_t seed = 0);

// Adds the inputs' shapes to a failure, since they may have been guessed.
absl::Status WithShapes(const absl::Status& status, std::span<const Tensor> inputs);

}  // namespace octavo
