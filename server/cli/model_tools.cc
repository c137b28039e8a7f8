// The flags of `octavo explain`, `octavo run` and `octavo bench`.
#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>

#include "kernels/product/sum_kernel.h"
#include "server/cli/command_line.h"
#include "server/cli/tool_flags.h"
#include "server/tools/bench.h"
#include "server/tools/explain.h"
#include "server/tools/run.h"

namespace octavo {
namespace {

constexpr int kMaxToolThreads = 256;
constexpr int kMaxBatch = 4096;

void AddWorkload(CLI::App& command, WorkloadOptions& options) {
  command.add_option("model", options.model, "An ONNX file")->type_name("MODEL.onnx")->required();
  AddRepeated(command, "--input", options.inputs, "[NAME=]FILE",
              "Inputs, as .npy or .json; repeatable");
  if (options.makes_up_inputs) AddShapes(command, options.shapes);
  command.add_flag("--unfused", options.unfused, "Run the nodes as the file has them");
  command.add_flag("--quantize", options.quantize, "Run a float model's products in int8");
}

CLI::Option* AddKernel(CLI::App& command, WorkloadOptions& options) {
  std::vector<std::string> names;
  for (const product::SumKernel* kernel : product::SumKernels()) names.emplace_back(kernel->name);
  return command
      .add_option_function<std::string>(
          "--kernel",
          [&options](const std::string& name) {
            options.forced_kernel = product::FindSumKernel(name);
          },
          "Use this kernel for every integer product that it can sum")
      ->type_name("NAME")
      ->check(CLI::IsMember(names).description(""));
}

void AddCount(CLI::App& command, const std::string& name, int& value, int most,
              const std::string& help) {
  command.add_option(name, value, help)->check(CLI::Range(1, most))->capture_default_str();
}

void AddCounts(CLI::App& command, const std::string& name, std::vector<int>& values, int most,
               const std::string& help) {
  command.add_option(name, values, help)
      ->type_name("N,...")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::Range(1, most));
}

void AddReal(CLI::App& command, const std::string& name, double& value, double most,
             const std::string& help) {
  command.add_option(name, value, help)
      ->check(CLI::Range(0.0, most).description(""))
      ->capture_default_str();
}

}  // namespace

CommandAction DefineExplain(CLI::App& command) {
  const auto options = std::make_shared<ExplainOptions>();
  AddWorkload(command, options->workload);
  AddKernel(command, options->workload);
  command.add_flag("--profile", options->profile, "Run the model and time each step");
  AddCount(command, "--threads", options->threads, kMaxToolThreads,
           "As serve's --threads-per-worker");
  AddCount(command, "--batch", options->batch, kMaxBatch, "Requests in each profiled run");
  AddReal(command, "--seconds", options->seconds, 3600, "How long to profile");
  command.add_flag("--json", options->json, "Print JSON");
  return [options] { return Print(Explain(*options)); };
}

CommandAction DefineRun(CLI::App& command) {
  const auto options = std::make_shared<RunOptions>();
  AddWorkload(command, options->workload);
  AddCount(command, "--threads", options->threads, kMaxToolThreads,
           "As serve's --threads-per-worker");
  AddOutputFlags(command, options->outputs);
  AddRepeated(command, "--expect", options->expected, "[NAME=]FILE",
              "Fail unless an output is close to this; repeatable");
  AddReal(command, "--atol", options->absolute_tolerance, 1e30, "Absolute tolerance of --expect");
  AddReal(command, "--rtol", options->relative_tolerance, 1, "Relative tolerance, for floats");
  return [options] { return RunModel(*options, std::cout); };
}

CommandAction DefineBench(CLI::App& command) {
  const auto options = std::make_shared<BenchOptions>();
  AddWorkload(command, options->workload);
  AddCounts(command, "--threads", options->threads, kMaxToolThreads,
            "Threads per worker; by default 1, 2, 4 and so on up to the usable CPUs");
  AddCounts(command, "--workers", options->workers, kMaxToolThreads,
            "By default as many as fill the CPUs, or 1 if --threads is given");
  AddCounts(command, "--batch", options->batches, kMaxBatch,
            "Requests that a worker runs at once; by default 1,16");
  AddReal(command, "--seconds", options->seconds, 3600, "How long to time each combination");
  CLI::Option* const kernel = AddKernel(command, options->workload);
  command
      .add_flag_callback(
          "--uncorrected",
          [options] { options->workload.forced_kernel = &product::UncorrectedOneDnn(); },
          "Let sums saturate, as other engines do without VNNI, to see what exactness costs")
      ->excludes(kernel);
  command.add_flag("--json", options->json, "Print JSON");
  return [options] { return Print(Bench(*options)); };
}

}  // namespace octavo
