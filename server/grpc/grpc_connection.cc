#include "server/grpc/grpc_connection.h"

#include <netinet/tcp.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/write.hpp>
#include <span>
#include <utility>

namespace octavo {
namespace {

using boost::system::error_code;
using grpc_event_engine::experimental::EventEngine;

constexpr auto kHandshakeTime = std::chrono::seconds(20);
// How long a client may leave bytes unacknowledged. A ping cannot get past those.
constexpr int kUnacknowledgedMs = 20'000;
// The larger is held only while reads fill it.
constexpr size_t kSmallInboxBytes = size_t{16} << 10;
constexpr size_t kLargeInboxBytes = size_t{120} << 10;
// Past either, the socket is not read.
constexpr size_t kMostReadAheadBytes = size_t{1} << 20;
constexpr size_t kMostRefusalBytes = size_t{64} << 10;
// Smaller slices are copied together, since one system call takes only so many.
constexpr size_t kLeastUncopiedBytes = size_t{2} << 10;

absl::Status ConnectionClosed() { return absl::UnavailableError("the connection is closed"); }

EventEngine::ResolvedAddress ToGrpcAddress(const asio::ip::tcp::endpoint& endpoint) {
  return {endpoint.data(), static_cast<socklen_t>(endpoint.size())};
}

}  // namespace

template <typename Step>
void GrpcConnection::Post(Step step) {
  asio::post(loop_, [self = shared_from_this(), step = std::move(step)]() mutable { step(*self); });
}

// gRPC's hold on the connection.
class GrpcConnection::Endpoint final : public EventEngine::Endpoint {
 public:
  explicit Endpoint(GrpcConnection& connection) : connection_(connection.shared_from_this()) {
    error_code ignored;
    peer_ = ToGrpcAddress(connection.stream_.socket().remote_endpoint(ignored));
    local_ = ToGrpcAddress(connection.stream_.socket().local_endpoint(ignored));
  }
  ~Endpoint() override { connection_->Cut(); }

  bool Read(Done done, SliceBuffer* bytes, ReadArgs /*arguments*/) override {
    connection_->Post([read = Transfer{bytes, std::move(done)},
                       queued = Clock::now()](GrpcConnection& self) mutable {
      if (!self.closed_) self.port_.governor.OnStep(queued, Clock::now());
      self.read_ = std::move(read);
      self.Deliver();
    });
    return false;
  }

  bool Write(Done done, SliceBuffer* bytes, WriteArgs /*arguments*/) override {
    connection_->Post([write = Transfer{bytes, std::move(done)}](GrpcConnection& self) mutable {
      self.write_ = std::move(write);
      self.Send();
    });
    return false;
  }

  const EventEngine::ResolvedAddress& GetPeerAddress() const override { return peer_; }
  const EventEngine::ResolvedAddress& GetLocalAddress() const override { return local_; }
  std::shared_ptr<TelemetryInfo> GetTelemetryInfo() const override { return nullptr; }

 private:
  const std::shared_ptr<GrpcConnection> connection_;
  EventEngine::ResolvedAddress peer_;
  EventEngine::ResolvedAddress local_;
};

GrpcConnection::GrpcConnection(const Port& port, asio::ip::tcp::socket socket,
                               std::shared_ptr<asio::ssl::context> tls)
    : port_(port),
      loop_(*socket.get_executor().target<asio::io_context::executor_type>()),
      stream_(std::move(socket), std::move(tls)),
      handshake_timer_(loop_),
      gate_(port.governor) {}

void GrpcConnection::Start() { Post(std::mem_fn(&GrpcConnection::Open)); }
void GrpcConnection::Cut() { Post(std::mem_fn(&GrpcConnection::Close)); }

void GrpcConnection::Open() {
  error_code ignored;
  stream_.socket().set_option(asio::ip::tcp::no_delay(true), ignored);
  setsockopt(stream_.socket().native_handle(), IPPROTO_TCP, TCP_USER_TIMEOUT, &kUnacknowledgedMs,
             sizeof(kUnacknowledgedMs));
  handshake_timer_.expires_after(kHandshakeTime);
  handshake_timer_.async_wait([self = shared_from_this()](error_code cancelled) {
    if (!cancelled) self->Close();
  });
  asio::co_spawn(loop_, stream_.Handshake(),
                 [self = shared_from_this()](const std::exception_ptr& failure) {
                   self->handshake_timer_.cancel();
                   failure || self->closed_ ? self->Close() : self->HandOver();
                 });
}

// If gRPC does not want the endpoint it destroys it, which closes the connection.
void GrpcConnection::HandOver() {
  port_.intake.AcceptConnectedEndpoint(std::make_unique<Endpoint>(*this)).IgnoreError();
  Receive();
}

void GrpcConnection::Close() {
  if (std::exchange(closed_, true)) return;
  stream_.Close(port_.closer);
  gate_.CloseAll();
  admitted_.Clear();
  client_done_ = true;
  Deliver();
  Send();
  port_.on_close(*this);
}

void GrpcConnection::Receive() {
  if (receiving_ || client_done_ || admitted_.Length() >= kMostReadAheadBytes ||
      gate_.refusals().size() >= kMostRefusalBytes) {
    return;
  }
  receiving_ = true;
  const size_t size = inbox_was_filled_ ? kLargeInboxBytes : kSmallInboxBytes;
  if (std::exchange(inbox_size_, size) != size)
    inbox_ = std::make_unique_for_overwrite<char[]>(size);
  stream_.Visit([&](auto& stream) {
    stream.async_read_some(asio::buffer(inbox_.get(), size),
                           [self = shared_from_this()](error_code error, size_t received) {
                             self->receiving_ = false;
                             if (error) self->client_done_ = true;
                             self->OnReceived(received);
                           });
  });
}

void GrpcConnection::OnReceived(size_t size) {
  if (closed_) return;
  inbox_was_filled_ = size == inbox_size_;
  const Clock::time_point now = Clock::now();
  if (admitted_.Length() == 0) admitted_since_ = now;
  port_.governor.OnStep(admitted_since_, now);
  try {
    gate_.FromClient({inbox_.get(), size}, now, admitted_);
  } catch (const std::bad_alloc&) {
    return Close();
  }
  Send();
  Deliver();
}

void GrpcConnection::Deliver() {
  if (read_.done && (admitted_.Length() > 0 || client_done_)) {
    Transfer read = std::exchange(read_, {});
    read.bytes->Clear();
    read.bytes->Swap(admitted_);
    read.done(read.bytes->Length() > 0 ? absl::OkStatus() : ConnectionClosed());
  }
  Receive();
}

// gRPC writes whole frames, so the gate's can go before any write of its own.
void GrpcConnection::Send() {
  if (sending_) return;
  const bool for_grpc = write_.done != nullptr;
  if (closed_) {
    if (for_grpc) std::exchange(write_, {}).done(ConnectionClosed());
    return;
  }
  if (!for_grpc && (gate_.refusals().empty() || !has_sent_)) return;
  Gather();
  sending_ = has_sent_ = true;
  stream_.Visit([&](auto& stream) {
    asio::async_write(
        stream, std::span<const asio::const_buffer>(outgoing_),
        [](error_code error, size_t) { return error ? 0 : SIZE_MAX; },
        [self = shared_from_this(), for_grpc](error_code error, size_t) {
          self->OnSent(!error, for_grpc);
        });
  });
}

void GrpcConnection::Gather() {
  outgoing_.clear();
  outbox_ = has_sent_ ? std::exchange(gate_.refusals(), {}) : std::string();
  const size_t slices = write_.done ? write_.bytes->Count() : 0;
  size_t copied = outbox_.size();
  for (size_t i = 0; i < slices; ++i) {
    const size_t size = (*write_.bytes)[i].size();
    if (size < kLeastUncopiedBytes) copied += size;
  }
  // So that it does not move.
  outbox_.reserve(copied);
  size_t listed = 0;
  const auto list_copies = [&] {
    if (listed < outbox_.size()) outgoing_.push_back(asio::buffer(outbox_) + listed);
    listed = outbox_.size();
  };
  for (size_t i = 0; i < slices; ++i) {
    const std::string_view slice = (*write_.bytes)[i].as_string_view();
    gate_.FromServer(slice);
    if (slice.size() < kLeastUncopiedBytes) {
      outbox_.append(slice);
    } else {
      list_copies();
      outgoing_.push_back(asio::buffer(slice));
    }
  }
  list_copies();
}

void GrpcConnection::OnSent(bool ok, bool was_for_grpc) {
  sending_ = false;
  std::string().swap(outbox_);
  if (!ok) Close();
  if (ok && was_for_grpc) {
    Transfer write = std::exchange(write_, {});
    write.bytes->Clear();
    write.done(absl::OkStatus());
  }
  Send();
  Receive();
}

}  // namespace octavo
