#include "server/grpc/http2_frames.h"

#include <algorithm>
#include <span>

namespace octavo::http2 {
namespace {

void AppendNumber(uint32_t number, int size, std::string& bytes) {
  while (size-- > 0) bytes.push_back(static_cast<char>(number >> 8 * size));
}

uint32_t ReadNumber(std::span<const uint8_t> bytes) {
  uint32_t number = 0;
  for (const uint8_t byte : bytes) number = number << 8 | byte;
  return number;
}

std::string_view TakeFront(std::string_view& bytes, size_t most) {
  const std::string_view front = bytes.substr(0, most);
  bytes.remove_prefix(front.size());
  return front;
}

}  // namespace

void FrameHeader::AppendTo(std::string& bytes) const {
  AppendNumber(length, 3, bytes);
  AppendNumber(static_cast<uint8_t>(type), 1, bytes);
  AppendNumber(flags, 1, bytes);
  AppendNumber(stream, 4, bytes);
}

void AppendFrame(FrameType type, uint32_t stream, uint32_t number, std::string& bytes) {
  FrameHeader{.length = 4, .type = type, .stream = stream}.AppendTo(bytes);
  AppendNumber(number, 4, bytes);
}

std::optional<FramePiece> FrameSplitter::Next(std::string_view& bytes) {
  if (bytes.empty()) return std::nullopt;
  const bool is_first = payload_left_ == 0;
  if (is_first) {
    const std::string_view part = TakeFront(bytes, header_bytes_.size() - header_size_);
    std::ranges::copy(part, header_bytes_.begin() + header_size_);
    header_size_ = (header_size_ + part.size()) % header_bytes_.size();
    if (header_size_ != 0) return std::nullopt;
    const std::span<const uint8_t> raw = header_bytes_;
    header_ = {ReadNumber(raw.first(3)), FrameType{raw[3]}, raw[4],
               ReadNumber(raw.last(4)) & 0x7FFF'FFFF};
    payload_left_ = header_.length;
  }
  const std::string_view payload = TakeFront(bytes, payload_left_);
  payload_left_ -= payload.size();
  return FramePiece{header_, payload, is_first, payload_left_ == 0};
}

}  // namespace octavo::http2
