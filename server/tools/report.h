// What the tools' reports share. A report is built once as JSON, and its text form reads from that.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "server/tools/workload.h"

namespace octavo {

using Json = nlohmann::ordered_json;

// Begins a report with the model, the CPU and the inputs.
Json StartReport(const WorkloadOptions& options, const Workload& workload);

// The same part as text.
std::string FormatReportStart(const Json& report);

std::string FormatJson(const Json& report);

}  // namespace octavo
