#include "server/app/fit_to_machine.h"

#include <algorithm>

#include "kernels/memory_budget.h"
#include "server/core/machine.h"

namespace octavo {
namespace {

// For model files, the listeners and the libraries.
constexpr size_t kOtherOpenFiles = 64;

void FitToMemory(ServeOptions& options) {
  // A cgroup also counts its sockets' buffers and page tables.
  if (options.max_memory == 0) options.max_memory = UsableMemory() / 100 * 85;
  const size_t budget = options.max_memory;
  memory_budget::SetLimit(budget);
  const auto lower = [](size_t& limit, size_t most) { limit = std::min(limit, most); };
  lower(options.transport.max_message_bytes, budget / 8);
  lower(options.load.program.max_arena_bytes, budget);
  lower(options.operators.program_cache_bytes, budget / 8);
}

// Of sixteen shares, five go to each API port, two to closing connections, and one each to HTTP's
// spare connections and to the metrics port's own and spare ones.
void FitToOpenFiles(ServeOptions& options) {
  const size_t files = std::min<size_t>(RaiseOpenFileLimit(), size_t{1} << 30);
  const int share = std::max(static_cast<int>((files - std::min(files, kOtherOpenFiles)) / 16), 1);
  TransportLimits& limits = options.transport;
  limits.spare_connections = std::min(limits.spare_connections, share);
  if (limits.max_connections > 5 * share) {
    limits.max_connections = 5 * share;
    Log(LogLevel::kWarning, "few_open_files",
        {{"limit", static_cast<int64_t>(files)}, {"max_connections", limits.max_connections}});
  }
  options.max_closing_connections = std::min(limits.max_connections, 2 * share);
}

}  // namespace

void FitToMachine(ServeOptions& options) {
  FitToMemory(options);
  FitToOpenFiles(options);
}

}  // namespace octavo
