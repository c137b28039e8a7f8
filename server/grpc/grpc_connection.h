// Carries the bytes between a socket and gRPC, through TLS and a CallGate. It reads ahead of gRPC,
// so that an excess of calls is refused while they are fresh.
#pragma once

#include <grpc/event_engine/event_engine.h>
#include <grpcpp/passive_listener.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "server/grpc/call_gate.h"
#include "server/transport/byte_stream.h"

namespace octavo {

// Its public functions are thread-safe. The rest runs on the socket's loop.
class GrpcConnection : public std::enable_shared_from_this<GrpcConnection> {
 public:
  // What it uses of its port, until it has called `on_close`.
  struct Port {
    grpc::experimental::PassiveListener& intake;
    IntakeGovernor& governor;
    LingeringClose& closer;
    std::function<void(GrpcConnection&)> on_close;
  };

  // `tls` may be null.
  GrpcConnection(const Port& port, asio::ip::tcp::socket socket,
                 std::shared_ptr<asio::ssl::context> tls);

  // Gives it to gRPC, after any handshake.
  void Start();
  // Closes it, whatever gRPC is doing.
  void Cut();

 private:
  class Endpoint;
  using Done = absl::AnyInvocable<void(absl::Status)>;

  // One of gRPC's reads or writes.
  struct Transfer {
    SliceBuffer* bytes = nullptr;
    Done done;
  };

  template <typename Step>
  void Post(Step step);
  void Open();
  void HandOver();
  void Close();

  void Receive();
  void OnReceived(size_t size);
  void Deliver();

  void Send();
  void Gather();
  void OnSent(bool ok, bool was_for_grpc);

  const Port& port_;
  const asio::io_context::executor_type loop_;
  ByteStream stream_;
  asio::steady_timer handshake_timer_;
  CallGate gate_;
  bool closed_ = false;

  std::unique_ptr<char[]> inbox_;
  size_t inbox_size_ = 0;
  bool inbox_was_filled_ = false;
  bool receiving_ = false;
  bool client_done_ = false;
  SliceBuffer admitted_;
  Clock::time_point admitted_since_;
  Transfer read_;

  std::string outbox_;
  std::vector<asio::const_buffer> outgoing_;
  bool sending_ = false;
  // Nothing may go before gRPC's settings.
  bool has_sent_ = false;
  Transfer write_;
};

}  // namespace octavo
