#include "server/tools/progress.h"

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <iostream>
#include <mutex>

#include "server/tools/text.h"

namespace octavo {

Progress::Progress(const std::string& label) {
  if (!isatty(STDERR_FILENO)) return;
  ticker_ = std::jthread([label = Printable(label)](const std::stop_token& stop) {
    constexpr char kEraseLine[] = "\r\x1b[K";
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any timer;
    const auto stopped = [&] { return stop.stop_requested(); };
    int seconds = 0;
    while (!timer.wait_for(lock, stop, std::chrono::seconds(1), stopped)) {
      std::cerr << kEraseLine << label << "... " << ++seconds << " s";
    }
    if (seconds > 0) std::cerr << kEraseLine;
  });
}

}  // namespace octavo
