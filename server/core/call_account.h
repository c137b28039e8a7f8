#pragma once

#include <string>

#include "absl/strings/str_format.h"
#include "graph/plan/reply_room.h"
#include "kernels/memory_budget.h"
#include "server/core/observer.h"

namespace octavo {

// Of a tensor's elements as a JSON list.
inline size_t MostTextBytes(const TensorInfo& info) {
  // "false,", "-0.000061035156,", "-1.17549435e-38," and "-2.2250738585072014e-308,"
  const size_t size = ElementSize(info.type);
  return info.count() * (size == 1 ? 6 : size == 8 ? 25 : 16);
}

// What a transport keeps of a call from its first byte until its reply has been sent.
struct CallAccount final : ReplyRoom {
  MemoryCharge request{MemoryUse::kRequests};
  // A worker charges for the outputs and for their encoding: one copy, or else their text.
  MemoryCharge reply{MemoryUse::kReplies};
  bool wants_text = false;
  // Set before the job's `done` is called.
  RequestTimes times;

  absl::Status ChargeReply(const TensorInfos& outputs) override {
    size_t bytes = 0;
    for (const TensorInfo& output : outputs) {
      bytes += output.bytes() + (wants_text ? MostTextBytes(output) : output.bytes());
    }
    return reply.GrowTo(bytes);
  }

  // The value of a Server-Timing header, which is in milliseconds.
  std::string ServerTiming() const {
    const auto microseconds = [](Clock::duration time) { return time.count() / 1000; };
    const int64_t queue = microseconds(times.queue);
    const int64_t compute = microseconds(times.compute);
    return absl::StrFormat("queue;dur=%d.%03d, compute;dur=%d.%03d", queue / 1000, queue % 1000,
                           compute / 1000, compute % 1000);
  }
};

}  // namespace octavo
