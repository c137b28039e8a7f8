// Decides how much the gRPC port takes in, across all its connections. Thread-safe.
//
// A call that gRPC has seen costs most of what a small one does, whether or not it is answered.
// Nor can an excess be left with its clients, where every call would grow old. So calls past a
// limit on open ones are refused unparsed, in three cases:
// - Calls that end without a reply take a tenth of the process's CPU time. This limits only the
//   connections that lose calls, and the limit rises until calls are lost again, or none meets it.
// - The port's own delay nears the callers' deadlines. That shows before the first loss does.
// - The event loops are behind, and more calls are open than could wait in a queue.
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
    // A few more than can wait in a queue.
    int64_t most_calls;
    std::function<CpuTimes()> cpu_times;
    // Of the calls since it was last asked, or else the largest duration.
    std::function<Clock::duration()> shortest_timeout;
  };

  explicit IntakeGovernor(Options options) : options_(std::move(options)) {}

  // Brings the limit up to date, if that is due.
  void Review(Clock::time_point now);
  // Whether a connection that last lost a call at this time may open another.
  bool Admits(Clock::time_point last_loss, bool uploads_are_late, Clock::time_point now);
  // Whether such a delay in the port puts deadlines at risk.
  bool IsTooLong(Clock::duration delay) const;
  // Hears of work that has waited for gRPC since `queued`.
  void OnStep(Clock::time_point queued, Clock::time_point now);

  // A call counts as open until its first reply, or else its end.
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
  std::atomic<Clock::time_point> behind_until_{};
  std::atomic<Clock::time_point> late_until_{};
  std::atomic<Clock::duration> timeout_ = Clock::duration::max();
  // Since the last review.
  std::atomic<int64_t> answered_ = 0;
  std::atomic<int64_t> lost_ = 0;
  std::atomic<int64_t> refused_ = 0;

  absl::Mutex mutex_;
  Clock::time_point period_began_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point timeout_seen_ ABSL_GUARDED_BY(mutex_);
  CpuTimes cpu_before_ ABSL_GUARDED_BY(mutex_);
  bool was_wasteful_ ABSL_GUARDED_BY(mutex_) = false;
  Clock::time_point last_needed_ ABSL_GUARDED_BY(mutex_);
  int64_t refused_in_all_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace octavo
