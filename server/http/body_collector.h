// Takes a request's body as it arrives: decompresses it, and holds it to the limits.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "kernels/memory_budget.h"
#include "server/http/http_route.h"
#include "server/transport/transport_limits.h"

struct z_stream_s;  // NOLINT(readability-identifier-naming): zlib's name.

namespace octavo {

class BodyCollector {
 public:
  // `together` counts the bodies of all the port's requests.
  BodyCollector(const TransportLimits& limits, std::atomic<size_t>& together, MemoryCharge& charge);
  ~BodyCollector();

  void Start(const HttpRequest& request, std::optional<size_t> stated_bytes);
  void Append(std::string_view piece);
  void Finish();
  // Frees the body, and drops the rest of it. `http_status` is for where HTTP has a more exact one
  // than the code gives.
  void Fail(absl::Status status, int http_status = 0);

  HttpBody& body() { return body_; }
  int http_status() const { return http_status_; }

 private:
  void Inflate(std::string_view piece);
  void Keep(std::string_view bytes);
  bool CheckSize(size_t bytes);

  const TransportLimits& limits_;
  std::atomic<size_t>& together_;
  MemoryCharge& charge_;
  HttpBody body_;
  int http_status_ = 0;
  size_t received_ = 0;
  size_t json_bytes_ = SIZE_MAX;
  // A string of unknown size is copied as it grows.
  size_t copies_ = 2;

  std::string encoding_;
  std::unique_ptr<z_stream_s, void (*)(z_stream_s*)> inflater_{nullptr, nullptr};
  bool inflated_ = false;
};

}  // namespace octavo
