#include "server/tools/explain.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graph/plan/routine.h"
#include "kernels/parallel.h"
#include "server/tools/progress.h"
#include "server/tools/report.h"
#include "server/tools/text.h"
#include "server/tools/timing.h"

namespace octavo {
namespace {

using Rows = std::vector<std::vector<std::string>>;

// A step computes in the type of its data.
std::string_view Precision(const TensorInfos& inputs, const TensorInfos& outputs) {
  if (inputs.empty() && outputs.empty()) return "";
  const DataType type = (inputs.empty() ? outputs : inputs)[0].type;
  if (IsEightBit(type)) return "int8";
  return IsFloat(type) ? "float" : TypeName(type);
}

std::vector<std::string> FormatInfos(const TensorInfos& infos) {
  std::vector<std::string> texts;
  for (const TensorInfo& info : infos) texts.push_back(FormatInfo(info));
  return texts;
}

Json DescribeStep(const StepForm& form, const Kernel& kernel, const TensorInfos& inputs,
                  const TensorInfos& outputs) {
  return {{"op", form.op},
          {"nodes", form.sources},
          {"precision", Precision(inputs, outputs)},
          {"kernel", kernel.implementation},
          {"exactness", kernel.exactness},
          {"merges_requests", kernel.merging != nullptr},
          {"not_fused", form.note},
          {"inputs", FormatInfos(inputs)},
          {"outputs", FormatInfos(outputs)}};
}

TensorInfos InfosOfSlots(const Plan& plan, const std::vector<Slot>& slots) {
  TensorInfos infos;
  for (const Slot& slot : slots) {
    if (slot.info != Slot::kNone) infos.push_back(plan.infos[slot.info]);
  }
  return infos;
}

// The steps, and what they need and allow together.
void AddTrace(const Trace& trace, const Program& program, Json& report) {
  Json steps = Json::array();
  size_t merging = 0;
  size_t arena_bytes = 0;
  size_t scratch_bytes = 0;
  for (const TraceEntry& entry : trace) {
    if (entry.plan == nullptr) {
      steps.push_back(DescribeStep({.op = entry.op, .sources = {entry.label}},
                                   {.implementation = "sized as it runs"}, entry.inputs,
                                   entry.outputs));
      continue;
    }
    const Plan& plan = *entry.plan;
    for (const Step& step : plan.steps) {
      steps.push_back(DescribeStep(*step.form, step.kernel, InfosOfSlots(plan, step.form->inputs),
                                   InfosOfSlots(plan, step.form->outputs)));
    }
    merging += plan.merging_steps;
    arena_bytes = std::max(arena_bytes, plan.arena_bytes);
    scratch_bytes = std::max(scratch_bytes, plan.scratch_bytes);
  }
  const bool two_fit = 2 * arena_bytes + scratch_bytes <= program.options().max_arena_bytes;
  std::string reason = absl::StrCat(merging, " of ", steps.size(),
                                    " steps serve a whole batch in one call, whatever its shapes");
  if (merging == 0) {
    reason =
        "only integer products with constant weights serve several requests in one call, and "
        "no step here does";
  }
  if (!two_fit) reason = "two requests would not fit the working memory limit";
  report["steps"] = std::move(steps);
  report["batching"] = {{"merges_requests", merging > 0 && two_fit}, {"reason", reason}};
  report["memory"] = {{"constant_bytes", program.constant_bytes()},
                      {"arena_bytes_per_request", arena_bytes},
                      {"scratch_bytes", scratch_bytes}};
}

// Those of branches that this request did not take are included.
void AddRandomNodes(const Routine& routine, Json& nodes) {
  for (const Routine::Part& part : routine.parts) {
    if (part.op != nullptr && part.op->is_random()) nodes.push_back(part.label);
    for (const Routine& body : part.bodies) AddRandomNodes(body, nodes);
  }
}

// Integer sums are exact, and float ones have one order whatever the vectors and threads. Only the
// fused multiply-add, which came with AVX2, makes a difference.
Json JudgeSameBytes(const Json& report) {
  const auto verdict = [](bool holds, std::string reason) {
    return Json{{"on_every_cpu", holds}, {"reason", std::move(reason)}};
  };
  if (!report["random_nodes"].empty()) {
    return verdict(false, report["random_nodes"][0].get<std::string>() + " draws random numbers");
  }
  const Json& steps = report["steps"];
  for (size_t i = 0; report["vectors"] == "SSE2" && i < steps.size(); ++i) {
    const Json& step = steps[i];
    if (step["kernel"] == "copy" || step["op"] == "Transpose") continue;
    return verdict(false, absl::StrCat("step ", i, " (", step["op"].get<std::string>(),
                                       ") may round differently here, without AVX2"));
  }
  return verdict(true, "on every CPU with AVX2, and with any number of threads");
}

void AddProfile(const ExplainOptions& options, const Timing& timing, Json& report) {
  const double total = std::reduce(timing.step_seconds.begin(), timing.step_seconds.end());
  for (size_t i = 0; i < timing.step_seconds.size(); ++i) {
    report["steps"][i]["ms"] = timing.step_seconds[i] * 1e3;
    report["steps"][i]["share"] = timing.step_seconds[i] / total;
  }
  report["profile"] = {{"threads", options.threads},
                       {"batch", options.batch},
                       {"runs", timing.batches},
                       {"median_ms", timing.median_seconds * 1e3}};
}

std::string Milliseconds(double ms) { return absl::StrFormat("%.3f", ms); }
std::string Percent(double share) { return absl::StrFormat("%.1f%%", share * 100); }

std::string Size(double bytes) {
  if (bytes < 1e3) return absl::StrFormat("%.0f bytes", bytes);
  return bytes < 1e6 ? absl::StrFormat("%.1f KB", bytes / 1e3)
                     : absl::StrFormat("%.1f MB", bytes / 1e6);
}

// The conversions around a step's main nodes would bury them, so those are only counted.
std::string FormatNodes(std::vector<std::string> nodes) {
  if (nodes.empty()) return "(layout)";
  const auto is_conversion = [](const std::string& node) {
    return node.starts_with("QuantizeLinear") || node.starts_with("DequantizeLinear");
  };
  if (std::ranges::all_of(nodes, is_conversion)) return absl::StrJoin(nodes, ", ");
  const size_t conversions = std::erase_if(nodes, is_conversion);
  if (conversions > 0) nodes.push_back(absl::StrCat(conversions, " Q/DQ"));
  return absl::StrJoin(nodes, ", ");
}

std::string FormatSteps(const Json& steps, bool profiled) {
  Rows rows = {{"#", "Step", "Type", "Output", "Kernel", "Exactness", "Nodes"}};
  if (profiled) rows[0].insert(rows[0].begin() + 1, {"ms", "Share"});
  for (const Json& step : steps) {
    std::vector<std::string> row = {
        absl::StrCat(rows.size() - 1),
        step["op"],
        step["precision"],
        step["outputs"].empty() ? Json("a sequence") : step["outputs"][0],
        step["kernel"],
        step["exactness"],
        FormatNodes(step["nodes"])};
    if (profiled) row.insert(row.begin() + 1, {Milliseconds(step["ms"]), Percent(step["share"])});
    rows.push_back(std::move(row));
  }
  return FormatTable(rows, {"#", "ms", "Share"});
}

std::string FormatUnfused(const Json& steps) {
  Rows rows = {{"#", "Not fused", "Why"}};
  for (size_t i = 0; i < steps.size(); ++i) {
    const Json& step = steps[i];
    if (step["not_fused"].get<std::string>().empty()) continue;
    rows.push_back({absl::StrCat(i), step["nodes"].empty() ? step["op"] : step["nodes"][0],
                    step["not_fused"]});
  }
  return rows.size() > 1 ? "\n" + FormatTable(rows, {"#"}) : "";
}

std::string FormatTimeByOp(const Json& steps) {
  struct Total {
    int steps = 0;
    double ms = 0;
    double share = 0;
  };
  std::map<std::string, Total> by_op;
  for (const Json& step : steps) {
    Total& total = by_op[step["op"]];
    ++total.steps;
    total.ms += step["ms"].get<double>();
    total.share += step["share"].get<double>();
  }
  std::vector<std::pair<std::string, Total>> totals(by_op.begin(), by_op.end());
  std::ranges::sort(totals, std::greater(), [](const auto& entry) { return entry.second.ms; });
  Rows rows = {{"Step", "Count", "ms", "Share"}};
  for (const auto& [op, total] : totals) {
    rows.push_back({op, absl::StrCat(total.steps), Milliseconds(total.ms), Percent(total.share)});
  }
  return FormatTable(rows, {"Count", "ms", "Share"});
}

std::string FormatText(const Json& report) {
  const Json& steps = report["steps"];
  const Json& memory = report["memory"];
  const bool profiled = report.contains("profile");
  std::string text = absl::StrCat(FormatReportStart(report), "\n", FormatSteps(steps, profiled),
                                  FormatUnfused(steps), "\n");
  if (profiled) {
    const Json& profile = report["profile"];
    absl::StrAppendFormat(
        &text, "%s\nTime      %s ms, the median of %d runs (batch %d, threads %d)\n",
        FormatTimeByOp(steps), Milliseconds(profile["median_ms"]), profile["runs"].get<int64_t>(),
        profile["batch"].get<int>(), profile["threads"].get<int>());
  }
  if (!report["random_nodes"].empty()) {
    absl::StrAppend(&text, "Random    yes: each request draws its own numbers, in ",
                    FormatNodes(report["random_nodes"]), "\n");
  }
  absl::StrAppend(&text, "Bytes     ",
                  report["same_bytes"]["on_every_cpu"] ? "the same " : "vary: ",
                  Printable(report["same_bytes"]["reason"]), "\n");
  absl::StrAppend(&text, "Batching  ", report["batching"]["merges_requests"] ? "yes: " : "no: ",
                  report["batching"]["reason"].get<std::string>(), "\nMemory    ",
                  Size(memory["constant_bytes"]), " of constants before packing; a worker needs ",
                  Size(memory["scratch_bytes"]), " of scratch, and ",
                  Size(memory["arena_bytes_per_request"]), " per request in its batch\n");
  return text;
}

}  // namespace

absl::StatusOr<std::string> Explain(const ExplainOptions& options) {
  SetKernelThreads(options.threads);
  ABSL_ASSIGN_OR_RETURN(const Workload workload, LoadWorkload(options.workload));
  const Progress progress(options.profile ? "Profiling" : "Planning");
  ABSL_ASSIGN_OR_RETURN(const Trace trace, TraceWorkload(workload));

  Json report = StartReport(options.workload, workload);
  AddTrace(trace, *workload.program, report);
  AddRandomNodes(workload.program->routine(), report["random_nodes"] = Json::array());
  report["same_bytes"] = JudgeSameBytes(report);
  if (options.profile) {
    ABSL_ASSIGN_OR_RETURN(const Timing timing,
                          TimeWorkload(workload, {1, options.threads, options.batch},
                                       options.seconds, /*times_steps=*/true));
    AddProfile(options, timing, report);
  }
  return options.json ? FormatJson(report) : FormatText(report);
}

}  // namespace octavo
