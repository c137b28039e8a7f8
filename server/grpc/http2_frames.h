// Just enough of HTTP/2's framing (RFC 9113) to tell where calls begin and end.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace octavo::http2 {

// What a client sends before its first frame.
inline constexpr size_t kPrefaceBytes = 24;

enum class FrameType : uint8_t {
  kData = 0,
  kHeaders = 1,
  kReset = 3,
  kWindowUpdate = 8,
  kContinuation = 9
};

// A flag of kData and kHeaders.
inline constexpr uint8_t kEndStream = 1;

// gRPC's clients report the second as RESOURCE_EXHAUSTED.
inline constexpr uint32_t kCancel = 8;
inline constexpr uint32_t kEnhanceYourCalm = 11;

struct FrameHeader {
  uint32_t length = 0;
  FrameType type{};
  uint8_t flags = 0;
  uint32_t stream = 0;

  void AppendTo(std::string& bytes) const;
};

// For kReset and kWindowUpdate, which hold one number.
void AppendFrame(FrameType type, uint32_t stream, uint32_t number, std::string& bytes);

// As much of one frame as has come.
struct FramePiece {
  FrameHeader header;
  std::string_view payload;
  bool is_first = false;
  bool is_last = false;
};

// Finds the frames in bytes that are cut anywhere. It checks nothing.
class FrameSplitter {
 public:
  // Takes a piece off the front of `bytes`. Gives none once it has used them up.
  std::optional<FramePiece> Next(std::string_view& bytes);

 private:
  std::array<uint8_t, 9> header_bytes_{};
  size_t header_size_ = 0;
  FrameHeader header_;
  size_t payload_left_ = 0;
};

}  // namespace octavo::http2
