// The `octavo` program. A subcommand is one file in this folder and one line in commands.inc:
//
//   CommandAction DefineGreet(CLI::App& command) {
//     auto name = std::make_shared<std::string>();
//     command.add_option("name", *name, "Whom to greet")->required();
//     return [name] { return Greet(*name); };
//   }
#pragma once

#include <functional>

#include "absl/status/status.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}  // namespace CLI

namespace octavo {

// Runs once the arguments are parsed. A failure is printed, and the exit code is then 1.
using CommandAction = std::function<absl::Status()>;

#define OCTAVO_COMMAND(name, define, summary) CommandAction define(CLI::App& command);
#include "server/cli/commands.inc"
#undef OCTAVO_COMMAND

// Returns the exit code: 0, 1 if the command failed, or 2 if the arguments are wrong.
int RunCommandLine(int argc, char** argv);

}  // namespace octavo
