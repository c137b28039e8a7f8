#include "server/http/body_collector.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "kernels/errors.h"
#include "server/inference/rest_request.h"

namespace octavo {
namespace {

// Lets zlib tell gzip from deflate by itself.
constexpr int kEitherFormat = MAX_WBITS + 32;

void DeleteInflater(z_stream* stream) {
  inflateEnd(stream);
  delete stream;
}

}  // namespace

BodyCollector::BodyCollector(const TransportLimits& limits, std::atomic<size_t>& together,
                             MemoryCharge& charge)
    : limits_(limits), together_(together), charge_(charge) {}

BodyCollector::~BodyCollector() { together_ -= received_; }

void BodyCollector::Start(const HttpRequest& request, std::optional<size_t> stated_bytes) try {
  if (!absl::SimpleAtoi(request.Header(kJsonLengthHeader), &json_bytes_)) json_bytes_ = SIZE_MAX;
  encoding_ = absl::AsciiStrToLower(request.Header("Content-Encoding"));
  if (!CheckSize(stated_bytes.value_or(0))) return;
  if (encoding_ == "gzip" || encoding_ == "deflate") {
    inflater_ = {new z_stream{}, DeleteInflater};
    if (inflateInit2(inflater_.get(), kEitherFormat) != Z_OK) throw std::bad_alloc();
  } else if (!encoding_.empty() && encoding_ != "identity") {
    Fail(Unsupported("Content-Encoding is '", encoding_, "' but must be gzip or deflate"), 415);
  } else if (stated_bytes) {
    // This takes addresses alone. Memory is taken, and charged, as the bytes come.
    const size_t json = std::min(json_bytes_, *stated_bytes);
    body_.json.reserve(json + kJsonPadding);
    body_.binary.reserve(*stated_bytes - json);
    copies_ = 1;
  }
} catch (const std::bad_alloc& failure) {
  Fail(OutOfMemory(failure));
}

void BodyCollector::Append(std::string_view piece) try {
  if (body_.status.ok()) inflater_ != nullptr ? Inflate(piece) : Keep(piece);
} catch (const std::bad_alloc& failure) {
  Fail(OutOfMemory(failure));
}

void BodyCollector::Finish() {
  if (inflater_ != nullptr && !inflated_) {
    Fail(Invalid("the body is incomplete, or not valid ", encoding_));
  }
  charge_.ShrinkTo(received_);
}

void BodyCollector::Fail(absl::Status status, int http_status) {
  if (!body_.status.ok()) return;
  body_.status = std::move(status);
  // Assigning an empty string would keep the memory.
  std::string().swap(body_.json);
  std::string().swap(body_.binary);
  http_status_ = http_status;
  together_ -= std::exchange(received_, 0);
  charge_.ShrinkTo(0);
}

void BodyCollector::Inflate(std::string_view piece) {
  z_stream& stream = *inflater_;
  stream.next_in = reinterpret_cast<const Bytef*>(piece.data());
  stream.avail_in = piece.size();
  std::array<char, 32 << 10> plain;
  do {
    // A gzip file may have several members.
    if (inflated_ && stream.avail_in > 0) inflateReset(&stream);
    stream.next_out = reinterpret_cast<Bytef*>(plain.data());
    stream.avail_out = plain.size();
    const int result = inflate(&stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR) {
      return Fail(Invalid("the body is not valid ", encoding_));
    }
    inflated_ = result == Z_STREAM_END;
    Keep({plain.data(), plain.size() - stream.avail_out});
  } while (body_.status.ok() && (stream.avail_in > 0 || (stream.avail_out == 0 && !inflated_)));
}

void BodyCollector::Keep(std::string_view bytes) {
  received_ += bytes.size();
  if (const size_t limit = limits_.max_bytes_in_transit(); (together_ += bytes.size()) > limit) {
    return Fail(absl::ResourceExhaustedError(
        absl::StrCat("the bodies of all open requests are above the limit of ", limit, " bytes")));
  }
  if (!CheckSize(received_)) return;
  if (absl::Status room = charge_.GrowTo(copies_ * received_); !room.ok()) {
    return Fail(std::move(room));
  }
  const size_t head = std::min(bytes.size(), json_bytes_ - body_.json.size());
  body_.json += bytes.substr(0, head);
  body_.binary += bytes.substr(head);
}

bool BodyCollector::CheckSize(size_t bytes) {
  if (bytes <= limits_.max_message_bytes) return true;
  Fail(absl::ResourceExhaustedError(absl::StrCat("the body has at least ", bytes,
                                                 " bytes, above the limit of ",
                                                 limits_.max_message_bytes)),
       413);
  return false;
}

}  // namespace octavo
