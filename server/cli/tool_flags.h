// What the commands that load a file share with those that call a server.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/cli/command_line.h"
#include "server/tools/outputs.h"

namespace octavo {

// One value per use of the flag, so that a positional argument may follow it.
void AddRepeated(CLI::App& command, const std::string& name, std::vector<std::string>& values,
                 const std::string& type, const std::string& help);

void AddShapes(CLI::App& command, std::vector<std::string>& shapes);

void AddOutputFlags(CLI::App& command, OutputOptions& options);

// Writes a report to standard output, or passes on its failure.
absl::Status Print(const absl::StatusOr<std::string>& report);

}  // namespace octavo
