// Decides how much the gRPC port takes in, across all its connections. Thread-safe.
//
// A call that gRPC has seen costs most of what a small one does, whether or not it is answered.
// Nor can an excess be left with its clients, where every call would grow old. So once calls that
// end without a reply take a tenth of the process's CPU time, the connections that lose calls get
// a limit on open ones, and are refused the rest unparsed. The limit then rises until calls are
// lost again, or none meets it.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "server/core/observer.h"

namespace octavo {

class IntakeGovernor {
 public:
  // Since the start.
  struct CpuTimes {
    std::chrono::nanoseconds network{};
    std::chrono::nanoseconds process{};
  };

  struct Options {
    // Of all the messages that are still arriving.
    size_t max_bytes;
    // Open calls that are enough to keep the workers busy.
    int64_t least_calls;
    std::function<CpuTimes()> cpu_times;
  };

  explicit IntakeGovernor(Options options) : options_(std::move(options)) {}

  // Brings the limit up to date, if that is due.
  void Review(Clock::time_point now);
  // Whether a connection that last lost a call at this time may open another.
  bool Admits(Clock::time_point last_loss);

  void OnOpen() { ++open_; }
  void OnClose() { --open_; }
  void OnReply() { ++answered_; }
  void OnLoss() { ++lost_; }

  // False if the total is now past its limit. They count either way.
  bool AddBytes(size_t bytes) { return (bytes_ += bytes) <= options_.max_bytes; }
  void RemoveBytes(size_t bytes) { bytes_ -= bytes; }

 private:
  static constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

  bool PeriodWasWasteful() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Options options_;
  std::atomic<size_t> bytes_ = 0;
  std::atomic<int64_t> open_ = 0;
  std::atomic<int64_t> limit_ = kNoLimit;
  std::atomic<Clock::time_point> waste_began_{};
  std::atomic<Clock::time_point> next_review_{};
  // Since the last review.
  std::atomic<int64_t> answered_ = 0;
  std::atomic<int64_t> lost_ = 0;
  std::atomic<int64_t> refused_ = 0;

  absl::Mutex mutex_;
  Clock::time_point period_began_ ABSL_GUARDED_BY(mutex_);
  CpuTimes cpu_before_ ABSL_GUARDED_BY(mutex_);
  bool was_wasteful_ ABSL_GUARDED_BY(mutex_) = false;
  Clock::time_point last_needed_ ABSL_GUARDED_BY(mutex_);
  int64_t refused_in_all_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace octavo
