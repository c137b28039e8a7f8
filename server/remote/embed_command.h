// `octavo embed`: sends texts to a served model, a few hundred at a time.
#pragma once

#include <cstdint>
#include <filesystem>
#include <ostream>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "octavo/text.h"
#include "server/remote/remote_server.h"

namespace octavo {

struct EmbedCommand {
  RemoteOptions remote;
  std::string model;
  // With none, each line of `file` is one, or else each line of standard input.
  std::vector<std::string> texts;
  std::filesystem::path file;
  client::EmbedOptions options;
  // If given, the vectors go there as .npy, and are not printed.
  std::filesystem::path output;
  bool json = false;
};

// Prints a JSON list for each text or, with `json`, one object. `notes` hears of texts that were
// cut.
absl::Status Embed(EmbedCommand command, std::ostream& out, std::ostream& notes);

}  // namespace octavo
