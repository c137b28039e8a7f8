// Stands between one connection and gRPC, charges the memory budget for messages from their first
// byte, and turns away the calls that there is no memory or time for. For one thread.
//
// gRPC's own quota cannot do this. Once it is full it refuses health checks and new connections
// too, and goes on doing so for seconds. A refused call's stream is reset, which its client reports
// as RESOURCE_EXHAUSTED.
#pragma once

#include <grpc/event_engine/slice_buffer.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "kernels/memory_budget.h"
#include "server/grpc/http2_frames.h"
#include "server/grpc/intake_governor.h"

namespace octavo {

using grpc_event_engine::experimental::SliceBuffer;

class CallGate {
 public:
  explicit CallGate(IntakeGovernor& governor) : governor_(governor) {}
  ~CallGate() { CloseAll(); }

  // Adds to `admitted` what gRPC is to see of these bytes.
  void FromClient(std::string_view bytes, Clock::time_point now, SliceBuffer& admitted);
  void FromServer(std::string_view bytes);

  // Frames that the client is owed. The caller takes them, and sends them between gRPC's own.
  std::string& refusals() { return refusals_; }

  void CloseAll();

 private:
  struct OpenCall {
    Clock::time_point opened;
    MemoryCharge charge{MemoryUse::kRequests};
    // What has come since its last reply, until its client has sent all.
    size_t arriving_bytes = 0;
    bool answered = false;
  };
  using OpenCalls = absl::flat_hash_map<uint32_t, OpenCall>;

  void OnHeaders(http2::FramePiece piece);
  void OnData(const http2::FramePiece& piece, SliceBuffer& admitted);
  void OnReset(uint32_t stream);
  bool TryOpen(uint32_t stream);
  bool TryCharge(OpenCall& call, size_t bytes);
  void EndArrival(OpenCall& call);
  void Close(OpenCalls::iterator call);
  void CountLoss();
  void Pass(const http2::FramePiece& piece);
  void Flush(SliceBuffer& admitted);

  IntakeGovernor& governor_;
  size_t preface_left_ = http2::kPrefaceBytes;
  http2::FrameSplitter from_client_;
  http2::FrameSplitter from_server_;
  OpenCalls calls_;
  uint32_t newest_stream_ = 0;
  bool newest_was_refused_ = false;
  Clock::time_point now_;
  Clock::time_point last_loss_ = Clock::time_point::min();
  Clock::time_point uploads_late_until_;
  // Small pieces for gRPC, which share one slice.
  std::string gathered_;
  size_t dropped_bytes_ = 0;
  std::string refusals_;
};

// How many all gates have refused, since the start.
uint64_t ShedCalls();

}  // namespace octavo
