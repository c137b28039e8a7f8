#include "server/tools/workload.h"

#include <algorithm>
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "graph/onnx/import.h"
#include "graph/plan/executor.h"
#include "server/tools/json_tensors.h"
#include "server/tools/npy.h"
#include "server/tools/progress.h"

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

bool IsOpen(const Port& port) { return !port.shape || std::ranges::count(*port.shape, -1) > 0; }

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
      if (port ? i != *port : !IsOpen(ports[i]) && ports.size() > 1) continue;
      ports[i].shape = shape;
      used = true;
    }
    if (!used) return Invalid("shape '", text, "' is for no input: each has its shape already");
  }
  return ports;
}

// An open input takes the shape of a settled one that was declared alike, as a mask follows its
// token ids. An image with its channels last gets the usual size.
void SettleShapes(const std::vector<Port>& declared, std::vector<Port>& ports) {
  for (size_t i = 0; i < ports.size(); ++i) {
    std::optional<Shape>& shape = ports[i].shape;
    for (size_t other = 0; other < ports.size() && shape && IsOpen(ports[i]); ++other) {
      if (declared[other].shape == shape && !IsOpen(ports[other])) shape = ports[other].shape;
    }
    if (shape && shape->size() == 4 && shape->back() == 3) {
      std::replace(shape->begin() + 1, shape->end(), -1, 224);
    }
  }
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
absl::StatusOr<std::vector<Tensor>> MakeUpInputs(const std::vector<Port>& ports, uint32_t seed) {
  Graph graph;
  for (const Port& port : ports) graph.AddInput(port.name, port.type, port.shape);
  ABSL_ASSIGN_OR_RETURN(const auto program, Program::Create(std::move(graph)));
  ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> tensors, program->SampleInputs());
  std::mt19937 random(std::mt19937::default_seed + seed);
  for (Tensor& tensor : tensors) FillWithSampleData(tensor, random);
  return tensors;
}

absl::StatusOr<std::vector<PortTensor>> ReadArgument(std::string_view argument,
                                                     std::span<const Port> ports,
                                                     std::string_view role) {
  auto [port, path] = Split(argument, ports);
  std::error_code ignored;
  if (!port && path.find('=') != path.npos && !std::filesystem::exists(path, ignored)) {
    return NamesNoPort(argument, ports, role);
  }
  if (ports.size() == 1) port = 0;
  if (absl::EndsWithIgnoreCase(path, ".json")) return ReadJsonTensors(path, ports, port, role);
  if (!port) return NamesNoPort(argument, ports, role);
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, ReadNpy(path));
  return std::vector<PortTensor>{{*port, std::move(tensor)}};
}

}  // namespace

absl::StatusOr<std::vector<std::optional<Tensor>>> ReadNamedTensors(
    std::span<const std::string> arguments, std::span<const Port> ports, std::string_view role) {
  std::vector<std::optional<Tensor>> tensors(ports.size());
  for (const std::string& argument : arguments) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<PortTensor> read, ReadArgument(argument, ports, role));
    for (const auto& [port, tensor] : read) {
      if (tensors[port]) return Invalid(role, " '", ports[port].name, "' is given twice");
      tensors[port] = tensor;
    }
  }
  return tensors;
}

absl::StatusOr<std::vector<Tensor>> CompleteInputs(const std::vector<Port>& declared,
                                                   std::span<const std::optional<Tensor>> given,
                                                   std::span<const std::string> shapes,
                                                   uint32_t seed) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Port> ports, ApplyShapes(shapes, declared));
  for (size_t i = 0; i < ports.size(); ++i) {
    if (given[i]) ports[i].shape = given[i]->shape();
  }
  SettleShapes(declared, ports);
  for (size_t i = 0; i < ports.size(); ++i) {
    if (given[i]) ports[i].shape = Shape{0};  // Nothing to make up.
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> inputs, MakeUpInputs(ports, seed));
  for (size_t i = 0; i < ports.size(); ++i) {
    if (given[i]) inputs[i] = *given[i];
  }
  return inputs;
}

absl::StatusOr<Workload> LoadWorkload(const WorkloadOptions& options) {
  const Progress progress("Loading");
  ABSL_ASSIGN_OR_RETURN(Graph graph, ImportOnnxFile(options.model));
  Workload workload;
  ABSL_ASSIGN_OR_RETURN(
      workload.program,
      Program::Create(std::move(graph), {.fuse = !options.unfused,
                                         .quantize = options.quantize,
                                         .forced_kernel = options.forced_kernel}));
  const std::vector<Port>& ports = workload.program->inputs();
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::optional<Tensor>> given,
                        ReadNamedTensors(options.inputs, ports, "input"));
  for (size_t i = 0; i < ports.size(); ++i) {
    if (given[i] || options.makes_up_inputs) continue;
    return Invalid("input '", ports[i].name, "' needs --input ", ports[i].name, "=FILE.npy");
  }
  ABSL_ASSIGN_OR_RETURN(workload.inputs, CompleteInputs(ports, given, options.shapes));
  ABSL_RETURN_IF_ERROR(workload.program->CheckInputs(workload.inputs));
  return workload;
}

absl::StatusOr<Trace> TraceWorkload(const Workload& workload) {
  Trace trace;
  Call call{workload.inputs};
  if (workload.program->has_stages()) {
    Executor().Run(*workload.program, {&call, 1}, &trace);
  } else if (auto plan = workload.program->PlanFor(workload.inputs); plan.ok()) {
    trace.emplace_back(*std::move(plan));
  } else {
    call.status = plan.status();
  }
  if (!call.status.ok()) return WithShapes(call.status, workload.inputs);
  return trace;
}

absl::Status WithShapes(const absl::Status& status, std::span<const Tensor> inputs) {
  if (inputs.empty()) return status;
  const auto shape = [](std::string* text, const Tensor& input) {
    *text += FormatShape(input.shape());
  };
  return WithContext(status, absl::StrCat("with input shapes ", absl::StrJoin(inputs, ", ", shape),
                                          " (see --shape)"));
}

}  // namespace octavo
