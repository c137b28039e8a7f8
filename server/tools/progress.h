// Shows on a terminal that slow work is under way.
#pragma once

#include <string>
#include <thread>

namespace octavo {

// Once it has lived for a second, keeps "LABEL... 3 s" on the last line of standard error, and
// erases it at the end. Writes nothing to a file or a pipe.
class Progress {
 public:
  explicit Progress(const std::string& label);

 private:
  std::jthread ticker_;
};

}  // namespace octavo
