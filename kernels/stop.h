// Tells running work that nobody wants its result any more.
#pragma once

#include "absl/status/status.h"

namespace octavo {

// Work polls this every few milliseconds at most, from any of its threads. Once it has said so it
// always does, and the work may return with its outputs unwritten, under any status.
class Stop {
 public:
  virtual ~Stop() = default;

  // OK to go on, or else the reason. Costs about as much as reading a clock.
  virtual absl::Status Check() const = 0;
};

// Work with a null `stop` runs to its end.
inline bool IsStopped(const Stop* stop) { return stop != nullptr && !stop->Check().ok(); }

}  // namespace octavo
