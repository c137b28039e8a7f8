// Writes the log to standard error on a thread of its own, so that a reader who has stalled stalls
// nobody else. Thread-safe.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/time/time.h"

namespace octavo {

// Drops the line if a megabyte is waiting already. Waits up to `patience` for it to be written,
// unless the writer is behind.
void WriteLogLine(std::string_view line, absl::Duration patience);

// Waits for all lines so far, but no longer than this.
void FlushLog(absl::Duration patience = absl::Seconds(1));

uint64_t DroppedLogLines();

}  // namespace octavo
