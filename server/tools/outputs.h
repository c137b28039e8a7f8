// Prints, ranks and saves a model's outputs, for `octavo run` and `octavo infer`.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/tensor.h"

namespace octavo {

struct OutputOptions {
  // If given, each output is saved there.
  std::filesystem::path folder;
  // If above 0, this many classes with the highest scores are shown for each row.
  int top = 0;
  // The classes' names, one a line.
  std::filesystem::path labels;
  bool json = false;
};

struct Comparison {
  bool passes = false;
  std::string text;
};

// Of one tensor from another, each taken as one vector.
struct Distance {
  double cosine;
  // The norm of the difference, over that of the other.
  double relative_error;
  double largest_error;
};

struct Output {
  std::string name;
  Tensor tensor;
  std::optional<Comparison> comparison;
  // For a model that was quantized at load.
  std::optional<Distance> from_float;
};

// Returns the report. As JSON, it has the form of a REST v2 response.
absl::StatusOr<std::string> ReportOutputs(std::span<const Output> outputs,
                                          const OutputOptions& options);

// Holds every int64 exactly.
long double Element(const Tensor& tensor, int64_t index);

}  // namespace octavo
