#include "server/tools/report.h"

#include "absl/strings/str_cat.h"
#include "kernels/onednn/isa.h"
#include "server/tools/text.h"

namespace octavo {

Json StartReport(const WorkloadOptions& options, const Workload& workload) {
  const onednn::Isa& isa = onednn::DetectIsa();
  Json inputs = Json::array();
  for (size_t i = 0; i < workload.inputs.size(); ++i) {
    inputs.push_back({{"name", workload.program->inputs()[i].name},
                      {"type", TypeName(workload.inputs[i].type())},
                      {"shape", workload.inputs[i].shape()}});
  }
  return {{"model", options.model.string()},
          {"cpu", isa.cpu_model},
          {"isa", isa.name},
          {"vectors", isa.vectors},
          {"inputs", inputs}};
}

std::string FormatReportStart(const Json& report) {
  const auto text = [](const Json& value) { return Printable(value); };
  std::string start = absl::StrCat("Model     ", text(report["model"]), "\nCPU       ",
                                   text(report["cpu"]), " (", text(report["isa"]), ")\n");
  for (const Json& input : report["inputs"]) {
    absl::StrAppend(&start, "Input     ", text(input["name"]), " ", text(input["type"]),
                    FormatShape(input["shape"].get<Shape>()), "\n");
  }
  return start;
}

std::string FormatJson(const Json& report) {
  return report.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

}  // namespace octavo
