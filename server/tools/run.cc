#include "server/tools/run.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graph/plan/executor.h"
#include "kernels/parallel.h"
#include "server/tools/progress.h"
#include "server/tools/text.h"

namespace octavo {
namespace {

Comparison Compare(const Tensor& got, const Tensor& expected, const RunOptions& options) {
  if (got.info() != expected.info()) return {false, "expected " + FormatInfo(expected.info())};
  // An integer is an id or a count, which a relative error would not excuse.
  const double relative = IsFloat(got.type()) ? options.relative_tolerance : 0;
  int64_t failures = 0;
  long double largest = 0;
  for (int64_t i = 0; i < got.count(); ++i) {
    const long double value = Element(got, i);
    const long double wanted = Element(expected, i);
    if (value == wanted || (std::isnan(value) && std::isnan(wanted))) continue;
    const long double error = std::abs(value - wanted);
    if (!std::isfinite(error) || error > options.absolute_tolerance + relative * std::abs(wanted)) {
      ++failures;
    }
    if (std::isnan(error) || error > largest) largest = error;
  }
  return {failures == 0,
          absl::StrFormat("%d of %d elements are out of tolerance; the largest error is %g",
                          failures, got.count(), largest)};
}

// Empty if their shapes differ, as those that depend on data may.
std::optional<Distance> MeasureDistance(const Tensor& got, const Tensor& exact) {
  if (got.info() != exact.info()) return std::nullopt;
  double got_squares = 0;
  double exact_squares = 0;
  double error_squares = 0;
  double products = 0;
  double largest = 0;
  for (int64_t i = 0; i < got.count(); ++i) {
    const auto value = static_cast<double>(Element(got, i));
    const auto wanted = static_cast<double>(Element(exact, i));
    if (std::isinf(value) && value == wanted) continue;
    got_squares += value * value;
    exact_squares += wanted * wanted;
    error_squares += (value - wanted) * (value - wanted);
    products += value * wanted;
    largest = std::max(largest, std::abs(value - wanted));
  }
  if (error_squares == 0) return Distance{1, 0, 0};
  return Distance{products / std::sqrt(got_squares * exact_squares),
                  std::sqrt(error_squares / exact_squares), largest};
}

absl::StatusOr<std::vector<Tensor>> Compute(const Workload& workload) {
  const Progress progress("Running");
  return Executor().Run(*workload.program, workload.inputs);
}

absl::Status CompareWithFloat(WorkloadOptions options, std::span<Output> outputs) {
  options.quantize = false;
  ABSL_ASSIGN_OR_RETURN(const Workload workload, LoadWorkload(options));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> exact, Compute(workload));
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].from_float = MeasureDistance(outputs[i].tensor, exact[i]);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunModel(const RunOptions& options, std::ostream& out) {
  SetKernelThreads(options.threads);
  ABSL_ASSIGN_OR_RETURN(const Workload workload, LoadWorkload(options.workload));
  const std::vector<Port>& ports = workload.program->outputs();
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::optional<Tensor>> expected,
                        ReadNamedTensors(options.expected, ports, "output"));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> results, Compute(workload));

  std::vector<Output> outputs;
  std::vector<std::string> wrong;
  for (size_t i = 0; i < results.size(); ++i) {
    outputs.push_back({ports[i].name, results[i]});
    if (!expected[i]) continue;
    outputs[i].comparison = Compare(results[i], *expected[i], options);
    if (!outputs[i].comparison->passes) wrong.push_back(Printable(ports[i].name));
  }
  if (options.workload.quantize) {
    ABSL_RETURN_IF_ERROR(CompareWithFloat(options.workload, outputs));
  }
  ABSL_ASSIGN_OR_RETURN(const std::string report, ReportOutputs(outputs, options.outputs));
  out << report;
  if (wrong.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("output '", absl::StrJoin(wrong, "', '"), "' is not as expected"));
}

}  // namespace octavo
