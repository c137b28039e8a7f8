#include "server/cli/command_line.h"

#include <CLI/CLI.hpp>
#include <iostream>
#include <map>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/strings/str_cat.h"
#include "server/core/version.h"

namespace octavo {

int RunCommandLine(int argc, char** argv) {
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);

  CLI::App app("Exact, fast int8 inference on CPUs.", "octavo");
  app.set_version_flag("--version", absl::StrCat("octavo ", Version()));
  app.require_subcommand(0, 1);
  app.footer(
      "Each command has its own --help. The exit code is 0 on success, 1 on failure, and 2 for "
      "wrong arguments.");
  std::map<const CLI::App*, CommandAction> actions;
#define OCTAVO_COMMAND(name, define, summary)              \
  {                                                        \
    CLI::App* command = app.add_subcommand(name, summary); \
    command->footer("");                                   \
    actions[command] = define(*command);                   \
  }
#include "server/cli/commands.inc"
#undef OCTAVO_COMMAND

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return 2;
  }
  const absl::Status status = actions.at(app.get_subcommands().front())();
  if (!status.ok()) std::cerr << "octavo: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}

}  // namespace octavo
