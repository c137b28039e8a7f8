#include "server/tools/workload.h"

#include <algorithm>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "graph/onnx/import.h"
#include "server/tools/npy.h"

namespace octavo {
namespace {

struct Assignment {
  // Empty if the argument names no port.
  std::optional<size_t> port;
  std::string_view value;
};

// Names and paths may both hold '=', so the split is after the longest name that fits.
Assignment Split(std::string_view argument, std::span<const Port> ports) {
  Assignment best{.value = argument};
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::string prefix = ports[i].name + "=";
    if (argument.starts_with(prefix) && argument.size() - prefix.size() < best.value.size()) {
      best = {i, argument.substr(prefix.size())};
    }
  }
  return best;
}

absl::Status NamesNoPort(std::string_view argument, std::span<const Port> ports,
                         std::string_view role) {
  const auto name = [](std::string* text, const Port& port) { *text += port.name; };
  return Invalid("'", argument, "' must start with the name of an ", role,
                 " and '='; the model has ", absl::StrJoin(ports, ", ", name));
}

absl::StatusOr<Shape> ParseShape(std::string_view text) {
  Shape shape;
  for (const std::string_view size :
       absl::StrSplit(text, absl::ByAnyChar("xX,[]()"), absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(size, &shape.emplace_back())) {
      return Invalid("shape '", text, "' must be sizes such as 1x3x224x224");
    }
  }
  ABSL_RETURN_IF_ERROR(CheckShape(shape));
  return shape;
}

// The model's inputs, with the shapes that the arguments state.
absl::StatusOr<std::vector<Port>> ApplyShapes(std::span<const std::string> arguments,
                                              const std::vector<Port>& declared) {
  std::vector<Port> ports = declared;
  for (const std::string& argument : arguments) {
    const auto [port, text] = Split(argument, ports);
    if (!port && text.find('=') != text.npos) return NamesNoPort(argument, ports, "input");
    ABSL_ASSIGN_OR_RETURN(const Shape shape, ParseShape(text));
    bool used = false;
    for (size_t i = 0; i < ports.size(); ++i) {
      const bool open = !ports[i].shape || std::ranges::count(*ports[i].shape, -1) > 0;
      if (port ? i != *port : !open && ports.size() > 1) continue;
      ports[i].shape = shape;
      used = true;
    }
    if (!used) return Invalid("shape '", text, "' is for no input: each has its shape already");
  }
  return ports;
}

// Zeros would flatter the kernels whose time depends on their data. Wider integers are ones, which
// are valid as token ids, masks and indices.
void FillWithSampleData(Tensor& tensor, std::mt19937& random) {
  std::normal_distribution<float> normal;
  VisitType(tensor.type(), [&]<typename T>(T) {
    std::generate_n(tensor.mutable_data<T>(), tensor.count(), [&] {
      if (IsFloat(TypeOf<T>())) return static_cast<T>(normal(random));
      return static_cast<T>(IsEightBit(TypeOf<T>()) ? random() : 1);
    });
  });
}

// A program with these inputs and no nodes guesses their open sizes, and bounds their memory.
absl::StatusOr<std::vector<Tensor>> MakeUpInputs(const std::vector<Port>& ports) {
  Graph graph;
  for (const Port& port : ports) graph.AddInput(port.name, port.type, port.shape);
  ABSL_ASSIGN_OR_RETURN(const auto program, Program::Create(std::move(graph)));
  ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> tensors, program->SampleInputs());
  std::mt19937 random;
  for (Tensor& tensor : tensors) FillWithSampleData(tensor, random);
  return tensors;
}

}  // namespace

absl::StatusOr<std::vector<std::optional<Tensor>>> ReadNamedTensors(
    std::span<const std::string> arguments, std::span<const Port> ports, std::string_view role) {
  std::vector<std::optional<Tensor>> tensors(ports.size());
  for (const std::string& argument : arguments) {
    const auto [port, path] = Split(argument, ports);
    std::error_code ignored;
    const bool misnamed = path.find('=') != path.npos && !std::filesystem::exists(path, ignored);
    if (!port && (ports.size() != 1 || misnamed)) return NamesNoPort(argument, ports, role);
    const size_t index = port.value_or(0);
    if (tensors[index]) return Invalid(role, " '", ports[index].name, "' is given twice");
    ABSL_ASSIGN_OR_RETURN(tensors[index], ReadNpy(path));
  }
  return tensors;
}

absl::StatusOr<Workload> LoadWorkload(const WorkloadOptions& options) {
  ABSL_ASSIGN_OR_RETURN(Graph graph, ImportOnnxFile(options.model));
  Workload workload;
  ABSL_ASSIGN_OR_RETURN(workload.program,
                        Program::Create(std::move(graph), {.fuse = !options.unfused}));
  ABSL_ASSIGN_OR_RETURN(std::vector<Port> ports,
                        ApplyShapes(options.shapes, workload.program->inputs()));
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::optional<Tensor>> given,
                        ReadNamedTensors(options.inputs, ports, "input"));
  for (size_t i = 0; i < ports.size(); ++i) {
    if (given[i]) {
      ports[i].shape = Shape{0};  // Nothing to make up.
    } else if (!options.makes_up_inputs) {
      return Invalid("input '", ports[i].name, "' needs --input ", ports[i].name, "=FILE.npy");
    }
  }
  ABSL_ASSIGN_OR_RETURN(workload.inputs, MakeUpInputs(ports));
  for (size_t i = 0; i < ports.size(); ++i) {
    if (given[i]) workload.inputs[i] = *given[i];
  }
  ABSL_RETURN_IF_ERROR(workload.program->CheckInputs(workload.inputs));
  return workload;
}

absl::StatusOr<std::shared_ptr<const Plan>> PlanWorkload(const Workload& workload) {
  absl::StatusOr<std::shared_ptr<const Plan>> plan = workload.program->PlanFor(workload.inputs);
  if (plan.ok() || workload.inputs.empty()) return plan;
  const auto shape = [](std::string* text, const Tensor& input) {
    *text += FormatShape(input.shape());
  };
  return WithContext(plan.status(),
                     absl::StrCat("with input shapes ", absl::StrJoin(workload.inputs, ", ", shape),
                                  " (see --shape)"));
}

}  // namespace octavo
