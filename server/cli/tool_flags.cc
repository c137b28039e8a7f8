#include "server/cli/tool_flags.h"

#include <CLI/CLI.hpp>
#include <cerrno>
#include <iostream>

namespace octavo {

void AddRepeated(CLI::App& command, const std::string& name, std::vector<std::string>& values,
                 const std::string& type, const std::string& help) {
  command.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
}

void AddShapes(CLI::App& command, std::vector<std::string>& shapes) {
  AddRepeated(command, "--shape", shapes, "[NAME=]1x3x224x224",
              "The shape of an input with made-up data; without a name, of each open one");
}

void AddOutputFlags(CLI::App& command, OutputOptions& options) {
  command.add_option("--output-dir", options.folder, "Save each output there as NAME.npy")
      ->type_name("DIR");
  CLI::Option* top =
      command.add_option("--top", options.top, "Show each row's K classes with the highest scores")
          ->type_name("K")
          ->check(CLI::Range(1, 1 << 30).description(""));
  command.add_option("--labels", options.labels, "The classes' names, one a line")
      ->type_name("FILE")
      ->needs(top);
  command.add_flag("--json", options.json, "Print JSON, with every element");
}

absl::Status Print(const absl::StatusOr<std::string>& report) {
  if (report.ok() && !(std::cout << *report).flush()) {
    return absl::ErrnoToStatus(errno, "cannot write to standard output");
  }
  return report.status();
}

}  // namespace octavo
