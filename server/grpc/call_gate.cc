#include "server/grpc/call_gate.h"

#include <algorithm>
#include <utility>

namespace octavo {
namespace {

using grpc_event_engine::experimental::Slice;
using http2::FramePiece;
using http2::FrameType;

// A connection may always have this many small calls, so health checks always get in.
constexpr size_t kAssuredCalls = 4;
constexpr size_t kSmallCallBytes = size_t{16} << 10;
// About what gRPC keeps for a call.
constexpr size_t kBytesPerCall = size_t{16} << 10;
// A piece of this size has its own slice, and so is freed with its call.
constexpr size_t kOwnSliceBytes = size_t{4} << 10;
constexpr auto kLateUploadMemory = std::chrono::milliseconds(100);
// Each block of headers changes the table that later ones are compressed with, so gRPC has to see
// those of a refused call too. On a stream that no client can open, it decodes and drops them.
constexpr uint32_t kNoCallsStream = 2;

constinit std::atomic<uint64_t> shed_calls = 0;

}  // namespace

uint64_t ShedCalls() { return shed_calls; }

void CallGate::FromClient(std::string_view bytes, Clock::time_point now, SliceBuffer& admitted) {
  now_ = now;
  governor_.Review(now);
  const size_t preface = std::min(preface_left_, bytes.size());
  gathered_.append(bytes.substr(0, preface));
  bytes.remove_prefix(preface);
  preface_left_ -= preface;

  while (const std::optional<FramePiece> piece = from_client_.Next(bytes)) {
    const FrameType type = piece->header.type;
    if (type == FrameType::kHeaders || type == FrameType::kContinuation) {
      OnHeaders(*piece);
    } else if (type == FrameType::kData) {
      OnData(*piece, admitted);
    } else {
      if (type == FrameType::kReset && piece->is_first) OnReset(piece->header.stream);
      Pass(*piece);
    }
  }
  Flush(admitted);
  // They used up some of the connection's window, and gRPC does not know to give that back.
  if (const size_t dropped = std::exchange(dropped_bytes_, 0); dropped > 0) {
    http2::AppendFrame(FrameType::kWindowUpdate, 0, dropped, refusals_);
  }
}

void CallGate::FromServer(std::string_view bytes) {
  while (const std::optional<FramePiece> piece = from_server_.Next(bytes)) {
    const http2::FrameHeader& header = piece->header;
    const auto call = piece->is_first ? calls_.find(header.stream) : calls_.end();
    if (call == calls_.end()) continue;
    if (header.type == FrameType::kData) {
      if (!std::exchange(call->second.answered, true)) {
        governor_.OnReply();
        governor_.OnClose();
      }
      EndArrival(call->second);
    } else if (header.type == FrameType::kReset ||
               (header.type == FrameType::kHeaders && (header.flags & http2::kEndStream) != 0)) {
      if (!call->second.answered) CountLoss();
      Close(call);
    }
  }
}

void CallGate::CloseAll() {
  for (auto call = calls_.begin(); call != calls_.end();) Close(call++);
}

void CallGate::OnHeaders(FramePiece piece) {
  uint32_t& stream = piece.header.stream;
  if (piece.header.type == FrameType::kHeaders && stream > newest_stream_ && stream % 2 == 1) {
    newest_stream_ = stream;
    newest_was_refused_ = !TryOpen(stream);
    if (newest_was_refused_) {
      ++shed_calls;
      http2::AppendFrame(FrameType::kReset, stream, http2::kEnhanceYourCalm, refusals_);
    }
  }
  if (stream == newest_stream_ && newest_was_refused_) stream = kNoCallsStream;
  Pass(piece);
}

// Each piece becomes a frame, so that a call can be refused between any two.
void CallGate::OnData(const FramePiece& piece, SliceBuffer& admitted) {
  http2::FrameHeader header = piece.header;
  header.length = piece.payload.size();
  if (!piece.is_last) header.flags &= ~http2::kEndStream;
  const auto call = calls_.find(header.stream);
  if (call == calls_.end() || !TryCharge(call->second, header.length)) {
    dropped_bytes_ += header.length;
    if (call == calls_.end()) return;
    ++shed_calls;
    http2::AppendFrame(FrameType::kReset, header.stream, http2::kEnhanceYourCalm, refusals_);
    http2::AppendFrame(FrameType::kReset, header.stream, http2::kCancel, gathered_);
    return Close(call);
  }
  // Clients take turns between their uploads, so with too many, all of them end late.
  if (!call->second.answered && governor_.IsTooLong(now_ - call->second.opened)) {
    uploads_late_until_ = now_ + kLateUploadMemory;
  }
  if ((header.flags & http2::kEndStream) != 0) EndArrival(call->second);
  header.AppendTo(gathered_);
  if (header.length < kOwnSliceBytes) {
    gathered_.append(piece.payload);
  } else {
    Flush(admitted);
    admitted.Append(Slice::FromCopiedBuffer(piece.payload.data(), piece.payload.size()));
  }
}

// If the call has ended already, its reply came too late.
void CallGate::OnReset(uint32_t stream) {
  const auto call = calls_.find(stream);
  if (call == calls_.end() || !call->second.answered) CountLoss();
  if (call != calls_.end()) Close(call);
}

bool CallGate::TryOpen(uint32_t stream) {
  OpenCall call{now_};
  if (calls_.size() >= kAssuredCalls &&
      !(governor_.Admits(last_loss_, now_ < uploads_late_until_, now_) &&
        call.charge.GrowTo(kBytesPerCall).ok())) {
    return false;
  }
  calls_.emplace(stream, std::move(call));
  governor_.OnOpen();
  return true;
}

bool CallGate::TryCharge(OpenCall& call, size_t bytes) {
  call.arriving_bytes += bytes;
  const bool has_room = governor_.AddBytes(bytes);
  return call.arriving_bytes <= kSmallCallBytes ||
         (has_room && call.charge.GrowTo(kBytesPerCall + call.arriving_bytes).ok());
}

// From here the handler answers for the message.
void CallGate::EndArrival(OpenCall& call) {
  if (call.arriving_bytes == 0) return;
  governor_.RemoveBytes(std::exchange(call.arriving_bytes, 0));
  call.charge.ShrinkTo(kBytesPerCall);
}

void CallGate::Close(OpenCalls::iterator call) {
  EndArrival(call->second);
  if (!call->second.answered) governor_.OnClose();
  calls_.erase(call);
}

void CallGate::CountLoss() {
  last_loss_ = now_;
  governor_.OnLoss();
}

void CallGate::Pass(const FramePiece& piece) {
  if (piece.is_first) piece.header.AppendTo(gathered_);
  gathered_.append(piece.payload);
}

void CallGate::Flush(SliceBuffer& admitted) {
  if (gathered_.empty()) return;
  admitted.Append(Slice::FromCopiedBuffer(gathered_.data(), gathered_.size()));
  gathered_.clear();
  if (gathered_.capacity() > kSmallCallBytes) gathered_.shrink_to_fit();
}

}  // namespace octavo
