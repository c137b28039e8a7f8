#include "server/tools/run.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graph/plan/executor.h"
#include "kernels/parallel.h"
#include "server/tools/npy.h"
#include "server/tools/text.h"

namespace octavo {
namespace {

// Holds every int64 exactly.
long double Element(const Tensor& tensor, int64_t index) {
  return VisitType(tensor.type(), [&]<typename T>(T) {
    return static_cast<long double>(tensor.data<T>()[index]);
  });
}

std::string Preview(const Tensor& tensor) {
  constexpr int64_t kShown = 8;
  std::string text = FormatInfo(tensor.info());
  for (int64_t i = 0; i < std::min(tensor.count(), kShown); ++i) {
    absl::StrAppendFormat(&text, " %.*g", IsFloat(tensor.type()) ? 6 : 20, Element(tensor, i));
  }
  return tensor.count() > kShown ? text + " ..." : text;
}

struct Comparison {
  bool passes = false;
  std::string text;
};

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

// An output's name may be any text, such as "/head/Gemm_output_0" or "../x".
std::string FileName(std::string name, std::set<std::string>& taken) {
  constexpr size_t kMaxLength = 200;
  name.resize(std::min(name.size(), kMaxLength));
  std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c) && c != '-'; }, '_');
  while (!taken.insert(name).second) name += '_';
  return name + ".npy";
}

}  // namespace

absl::Status RunModel(const RunOptions& options, std::ostream& out) {
  SetKernelThreads(options.threads);
  ABSL_ASSIGN_OR_RETURN(const Workload workload, LoadWorkload(options.workload));
  const std::vector<Port>& ports = workload.program->outputs();
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::optional<Tensor>> expected,
                        ReadNamedTensors(options.expected, ports, "output"));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs,
                        Executor().Run(*workload.program, workload.inputs));
  const std::filesystem::path& folder = options.output_folder;
  if (std::error_code error; !folder.empty() && !create_directories(folder, error) && error) {
    return absl::ErrnoToStatus(error.value(), "cannot create " + folder.string());
  }

  std::set<std::string> file_names;
  std::vector<std::string> wrong;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string name = Printable(ports[i].name);
    out << name << ' ' << Preview(outputs[i]) << '\n';
    if (!folder.empty()) {
      const std::filesystem::path path = folder / FileName(name, file_names);
      ABSL_RETURN_IF_ERROR(WriteNpy(path, outputs[i]));
      out << "  saved as " << path.string() << '\n';
    }
    if (!expected[i]) continue;
    const Comparison comparison = Compare(outputs[i], *expected[i], options);
    out << (comparison.passes ? "  matches: " : "  differs: ") << comparison.text << '\n';
    if (!comparison.passes) wrong.push_back(name);
  }
  if (wrong.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("output '", absl::StrJoin(wrong, "', '"), "' is not as expected"));
}

}  // namespace octavo
