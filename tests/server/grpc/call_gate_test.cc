#include "server/grpc/call_gate.h"

#include <gtest/gtest.h>

#include <string>

namespace octavo {
namespace {

using http2::FrameType;
using std::chrono::milliseconds;

constexpr size_t kMaxBytes = 100'000;
constexpr int kLeastCalls = 8;
constexpr int kMostCalls = 50;

std::string Frame(FrameType type, uint32_t stream, const std::string& payload, uint8_t flags = 0) {
  std::string bytes;
  http2::FrameHeader{static_cast<uint32_t>(payload.size()), type, flags, stream}.AppendTo(bytes);
  return bytes + payload;
}

std::string NumberFrame(FrameType type, uint32_t stream, uint32_t number) {
  std::string bytes;
  http2::AppendFrame(type, stream, number, bytes);
  return bytes;
}

class CallGateTest : public testing::Test {
 protected:
  CallGateTest() { Pass(std::string(http2::kPrefaceBytes, 'p')); }

  // Gives what gRPC would see.
  std::string Pass(std::string_view bytes, size_t step = 1 << 20) {
    SliceBuffer admitted;
    for (size_t i = 0; i < bytes.size(); i += step) {
      gate_.FromClient(bytes.substr(i, step), now_, admitted);
    }
    std::string seen(admitted.Length(), '\0');
    admitted.MoveFirstNBytesIntoBuffer(seen.size(), seen.data());
    return seen;
  }

  bool Open() {
    const std::string headers = Frame(FrameType::kHeaders, stream_ += 2, "block");
    return Pass(headers) == headers;
  }

  void End(bool with_reply) {
    if (with_reply) gate_.FromServer(Frame(FrameType::kData, stream_, "reply"));
    gate_.FromServer(Frame(FrameType::kHeaders, stream_, "trailers", http2::kEndStream));
  }

  // A quarter of a second, in which the network threads take this share of the CPU time.
  void RunPeriod(int answered, int lost, double network_share) {
    for (int i = 0; i < answered + lost; ++i) {
      if (Open()) End(i < answered);
    }
    now_ += milliseconds(250);
    cpu_.process += milliseconds(250);
    cpu_.network += milliseconds(static_cast<int>(250 * network_share));
    governor_.Review(now_);
  }

  int OpenUpTo(int most) {
    int opened = 0;
    while (opened < most && Open()) ++opened;
    return opened;
  }

  Clock::time_point now_ = Clock::time_point(std::chrono::hours(1));
  IntakeGovernor::CpuTimes cpu_;
  Clock::duration timeout_ = Clock::duration::max();
  IntakeGovernor governor_{
      {kMaxBytes, kLeastCalls, kMostCalls, [this] { return cpu_; }, [this] { return timeout_; }}};
  CallGate gate_{governor_};
  uint32_t stream_ = 1;
};

TEST(Http2FramesTest, HeaderHasTheLayoutOfTheStandard) {
  EXPECT_EQ(NumberFrame(FrameType::kReset, 0x01020305, 11),
            std::string("\0\0\4\3\0\1\2\3\5\0\0\0\13", 13));
}

TEST_F(CallGateTest, MessagesArriveWholeHoweverTheBytesAreCut) {
  for (const size_t step : {1, 2, 8, 9, 10, 17, 5000, 1 << 20}) {
    ASSERT_TRUE(Open());
    const std::string message = std::string(9000, 'a') + "end";
    const std::string seen =
        Pass(Frame(FrameType::kData, stream_, "") + Frame(FrameType::kData, stream_, "start") +
                 Frame(FrameType::kData, stream_, message, http2::kEndStream),
             step);
    std::string_view rest = seen;
    std::string data;
    http2::FrameSplitter splitter;
    while (const auto piece = splitter.Next(rest)) {
      ASSERT_TRUE(piece->is_first && piece->is_last);
      EXPECT_EQ(piece->header.stream, stream_);
      EXPECT_EQ(piece->header.flags, rest.empty() ? http2::kEndStream : 0);
      data += piece->payload;
    }
    EXPECT_EQ(data, "start" + message) << step;
  }
  EXPECT_EQ(gate_.refusals(), "");
}

TEST_F(CallGateTest, AMessagePastTheLimitIsResetOnBothSidesAndItsWindowReturned) {
  Open();
  Pass(Frame(FrameType::kData, stream_, std::string(kMaxBytes, 'a')));
  EXPECT_GE(memory_budget::Charged(MemoryUse::kRequests), kMaxBytes);
  EXPECT_EQ(Pass(Frame(FrameType::kData, stream_, "12") + Frame(FrameType::kData, stream_, "345")),
            NumberFrame(FrameType::kReset, stream_, http2::kCancel));
  EXPECT_EQ(gate_.refusals(), NumberFrame(FrameType::kReset, stream_, http2::kEnhanceYourCalm) +
                                  NumberFrame(FrameType::kWindowUpdate, 0, 5));
  EXPECT_EQ(memory_budget::Charged(MemoryUse::kRequests), 0);
}

TEST_F(CallGateTest, AStreamIsChargedOnlySinceItsLastReply) {
  Open();
  for (int i = 0; i < 5; ++i) {
    Pass(Frame(FrameType::kData, stream_, std::string(kMaxBytes, 'a')));
    gate_.FromServer(Frame(FrameType::kData, stream_, "reply"));
  }
  EXPECT_EQ(gate_.refusals(), "");
}

TEST_F(CallGateTest, LastingWasteLimitsCallsUntilNoneMeetsTheLimit) {
  RunPeriod(100, 100, 0.5);
  RunPeriod(100, 100, 0.5);
  EXPECT_EQ(OpenUpTo(100), kLeastCalls);
  EXPECT_EQ(gate_.refusals(), NumberFrame(FrameType::kReset, stream_, http2::kEnhanceYourCalm));
  const auto headers = [](uint32_t stream) {
    return Frame(FrameType::kHeaders, stream, "a") + Frame(FrameType::kContinuation, stream, "b");
  };
  EXPECT_EQ(Pass(headers(stream_ += 2), 1), headers(2));
  for (int i = 0; i < 10; ++i) RunPeriod(0, 0, 0);
  EXPECT_EQ(OpenUpTo(100), 100);
}

TEST_F(CallGateTest, UnansweredCallsAreBoundedWhileTheLoopIsBehind) {
  for (int i = 0; i < kMostCalls; ++i) {
    Open();
    gate_.FromServer(Frame(FrameType::kData, stream_, "a stream's first reply"));
  }
  governor_.OnStep(now_ - milliseconds(100), now_);
  EXPECT_EQ(OpenUpTo(100), kMostCalls);
  now_ += milliseconds(400);
  governor_.OnStep(now_ - milliseconds(1), now_);
  EXPECT_EQ(OpenUpTo(100), 100);
}

TEST_F(CallGateTest, ASlowLoopLimitsCallsOnlyIfItThreatensTheirDeadlines) {
  for (const auto& [seconds, admitted] : {std::pair(20, 10), {1, 0}}) {
    timeout_ = std::chrono::seconds(seconds);
    RunPeriod(0, 0, 0);
    governor_.OnStep(now_ - milliseconds(100), now_);
    EXPECT_EQ(OpenUpTo(10), admitted);
  }
}

TEST_F(CallGateTest, SoDoesASlowUpload) {
  for (const auto& [seconds, admitted] : {std::pair(20, 10), {1, 0}}) {
    timeout_ = std::chrono::seconds(seconds);
    Open();
    RunPeriod(0, 0, 0);
    RunPeriod(0, 0, 0);
    Pass(Frame(FrameType::kData, stream_, "more"));
    EXPECT_EQ(OpenUpTo(10), admitted);
  }
}

TEST_F(CallGateTest, CheapOrBriefWasteLimitsNothing) {
  for (int i = 0; i < 4; ++i) RunPeriod(100, 100, 0.1);
  for (int i = 0; i < 4; ++i) RunPeriod(0, 10, 1);
  RunPeriod(0, 100, 1);
  EXPECT_EQ(OpenUpTo(100), 100);
}

}  // namespace
}  // namespace octavo
