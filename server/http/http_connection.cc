#include "server/http/http_connection.h"

#include <algorithm>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/buffers_range.hpp>
#include <boost/beast/http/error.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <new>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "kernels/errors.h"
#include "server/http/body_collector.h"

namespace octavo {
namespace {

namespace http = boost::beast::http;
using boost::system::error_code;
using boost::system::system_error;
using std::chrono::seconds;

// Between requests, and between two pieces of one.
constexpr auto kMostSilence = seconds(5);
constexpr auto kHeaderTime = seconds(10);
// The kernel reports room only once a third of its buffer is free.
constexpr auto kMostReplyStall = seconds(30);
// How often a waiting request looks whether its client has left.
constexpr auto kClientWatchInterval = std::chrono::milliseconds(20);

constexpr size_t kMaxHeaderBytes = size_t{32} << 10;
constexpr size_t kHeaderReadBytes = size_t{4} << 10;
constexpr size_t kBodyReadBytes = size_t{64} << 10;
// A refused body is read and dropped, since most clients look for the reply only after sending.
constexpr size_t kMaxDroppedBytes = size_t{4} << 30;
constexpr size_t kMaxQuickBytes = size_t{16} << 10;

// A body or reply must move at 16 KiB a second, after a start of 30 seconds.
Clock::duration TransferTime(size_t bytes) { return seconds(30 + (bytes >> 14)); }

// Has Beast hand a body's bytes to a BodyCollector.
struct CollectedBody {
  using value_type = BodyCollector*;  // NOLINT(readability-identifier-naming): Beast's names.

  struct reader {  // NOLINT(readability-identifier-naming)
    reader(auto& /*header*/, value_type& body) : collector(body) {}

    // NOLINTBEGIN(readability-identifier-naming)
    static void init(const boost::optional<uint64_t>& /*size*/, error_code& error) { error = {}; }
    static void finish(error_code& error) { error = {}; }
    size_t put(const auto& buffers, error_code& error) {
      for (const asio::const_buffer piece : boost::beast::buffers_range_ref(buffers)) {
        collector->Append({static_cast<const char*>(piece.data()), piece.size()});
      }
      error = {};
      return asio::buffer_size(buffers);
    }
    // NOLINTEND(readability-identifier-naming)

    value_type& collector;
  };
};

bool IsSyntaxError(const system_error& failure) {
  return failure.code().category() == http::make_error_code(http::error::need_more).category();
}

HttpReply ErrorReplyAs(int http_status, const absl::Status& status) {
  HttpReply reply = ErrorReply(status);
  reply.status = http_status;
  return reply;
}

std::string FormatHead(const HttpReply& reply, bool keep_alive) {
  const std::string_view phrase = http::obsolete_reason(static_cast<http::status>(reply.status));
  std::string head = absl::StrCat(
      "HTTP/1.1 ", reply.status, " ", phrase, "\r\nContent-Type: ", reply.content_type,
      "\r\nContent-Length: ", reply.bytes(),
      keep_alive ? "\r\nConnection: keep-alive\r\nKeep-Alive: timeout=5" : "\r\nConnection: close");
  for (const auto& [name, value] : reply.headers) absl::StrAppend(&head, "\r\n", name, ": ", value);
  return head + "\r\n\r\n";
}

}  // namespace

// One request, from its first byte until its reply is sent.
class HttpConnection::Exchange final : public HttpRequest {
 public:
  explicit Exchange(HttpConnection& connection)
      : connection_(connection),
        port_(connection.port_),
        collector_(port_.limits, port_.body_bytes, account_.request) {
    parser_.header_limit(kMaxHeaderBytes);
    parser_.body_limit(boost::none);
    parser_.get().body() = &collector_;
  }
  ~Exchange() override { port_.exchanges -= is_counted_ ? 1 : 0; }

  std::string Argument(size_t index) const override {
    return index < arguments_.size() ? arguments_[index] : "";
  }
  std::string_view Header(std::string_view name) const override { return parser_.get()[name]; }
  HttpBody& body() override { return collector_.body(); }
  CallAccount& account() override { return account_; }
  bool Abandoned() const override { return abandoned_; }

  void Process(size_t bytes, absl::AnyInvocable<void()> work) override {
    if (bytes <= kMaxQuickBytes) return Attempt(work);
    asio::post(port_.large_work, [this, work = std::move(work)]() mutable { Attempt(work); });
  }

  void Respond(HttpReply reply) override {
    asio::post(connection_.answer_wait_.get_executor(), [this, reply = std::move(reply)]() mutable {
      if (collector_.http_status() != 0) reply.status = collector_.http_status();
      reply_ = std::move(reply);
      connection_.answer_wait_.cancel();
    });
  }

 private:
  friend HttpConnection;

  // Sets the route, or else the reply.
  void Route() {
    is_counted_ = true;
    ++port_.exchanges;
    const http::request_header<>& head = parser_.get();
    const std::string_view target = head.target();
    const std::vector<std::string> segments = PathSegments(target);
    const auto route = std::ranges::find_if(port_.routes, [&](const HttpRoute& each) {
      return MatchPath(each.path, segments, arguments_);
    });
    const bool found = route != port_.routes.end();
    const bool is_open = found && route->kind == HttpRoute::Kind::kHealthCheck;
    if (const absl::Status caller = is_open ? absl::OkStatus() : CheckCaller(); !caller.ok()) {
      reply_ = ErrorReply(caller);
      if (absl::IsUnauthenticated(caller)) reply_->headers = {{"WWW-Authenticate", "Bearer"}};
    } else if (!found) {
      reply_ = ErrorReply(absl::NotFoundError(absl::StrCat("there is no route ", target)));
    } else if (!route->method.empty() &&
               route->method != (is_head() ? "GET" : std::string_view(head.method_string()))) {
      reply_ = ErrorReplyAs(405, Unsupported("this route takes ", route->method));
      reply_->headers = {{"Allow", route->method}};
    } else {
      route_ = &*route;
    }
  }

  absl::Status CheckCaller() const {
    if (!port_.security.current()->Admits(Header("Authorization"))) {
      return absl::UnauthenticatedError(kTokenRefusal);
    }
    if (port_.refusing) return absl::UnavailableError("the server is shutting down");
    if (!connection_.past_limit_) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        absl::StrCat("the port has its limit of ", port_.limits.max_connections, " connections"));
  }

  void Dispatch() {
    const auto answer = [this] { route_->answer(*this); };
    if (route_->kind != HttpRoute::Kind::kSlow) return Process(body().json.size(), answer);
    asio::post(port_.slow_routes, [this, answer] { Process(0, answer); });
  }

  void Attempt(absl::AnyInvocable<void()>& work) try {
    work();
  } catch (const std::bad_alloc& failure) {
    Respond(ErrorReply(OutOfMemory(failure)));
  }

  bool is_head() const { return parser_.get().method() == http::verb::head; }

  HttpConnection& connection_;
  HttpPort& port_;
  CallAccount account_;
  BodyCollector collector_;
  http::request_parser<CollectedBody> parser_;
  bool is_counted_ = false;
  std::vector<std::string> arguments_;
  const HttpRoute* route_ = nullptr;
  std::atomic<bool> abandoned_ = false;
  std::optional<HttpReply> reply_;
};

HttpConnection::HttpConnection(HttpPort& port, asio::ip::tcp::socket socket,
                               std::shared_ptr<asio::ssl::context> tls, bool past_limit)
    : port_(port),
      stream_(std::move(socket), std::move(tls)),
      past_limit_(past_limit),
      watchdog_(stream_.socket().get_executor()),
      answer_wait_(stream_.socket().get_executor()) {}

asio::awaitable<void> HttpConnection::Serve() {
  deadline_ = Clock::now() + kHeaderTime;
  WatchDeadline();
  try {
    stream_.socket().set_option(asio::ip::tcp::no_delay(true));
    co_await stream_.Handshake();
    for (bool more = true; more;) more = co_await ServeRequest();
  } catch (const std::exception&) {
    // The client has left or is too slow, or memory has run out. Nobody can be told.
  }
  Close();
}

void HttpConnection::Cut() {
  asio::post(watchdog_.get_executor(), [self = shared_from_this()] { self->Close(); });
}

asio::awaitable<bool> HttpConnection::ServeRequest() {
  Exchange exchange(*this);
  const bool is_whole = co_await Receive(exchange);
  if (received_.size() == 0 && received_.capacity() > kHeaderReadBytes) received_.shrink_to_fit();
  if (!exchange.reply_) co_await Answer(exchange);
  exchange.account_.request.ShrinkTo(0);
  exchange.account_.reply.ShrinkTo(exchange.reply_->bytes());

  const bool more = is_whole && exchange.parser_.keep_alive() && !past_limit_ && !port_.refusing;
  std::string head = FormatHead(*exchange.reply_, more);
  if (exchange.is_head()) exchange.reply_.emplace();
  co_await Send(std::move(head), *exchange.reply_);
  co_return more;
}

// False if the request's end was not reached.
asio::awaitable<bool> HttpConnection::Receive(Exchange& exchange) {
  auto& parser = exchange.parser_;
  BodyCollector& collector = exchange.collector_;
  try {
    co_await Parse(exchange, /*whole=*/false);
    // Beast would take the body for the next request.
    if (!exchange.Header("Transfer-Encoding").empty() && !parser.chunked()) {
      throw system_error(http::error::bad_transfer_encoding);
    }
    exchange.Route();
    std::optional<size_t> stated;
    if (!parser.chunked()) stated = parser.content_length().value_or(0);
    const bool is_wanted = exchange.route_ != nullptr && exchange.route_->method == "POST";
    is_wanted ? collector.Start(exchange, stated) : collector.Fail(absl::CancelledError());

    const bool asks = absl::EqualsIgnoreCase(exchange.Header("Expect"), "100-continue");
    if (!parser.is_done() && !collector.body().status.ok() && (asks || stated > kMaxDroppedBytes)) {
      co_return false;
    }
    const HttpReply nothing;
    if (asks && !parser.is_done()) co_await Send("HTTP/1.1 100 Continue\r\n\r\n", nothing);
    co_await Parse(exchange, /*whole=*/true);
    collector.Finish();
    co_return true;
  } catch (const system_error& failure) {
    if (IsSyntaxError(failure) && !exchange.reply_) {
      exchange.reply_ = ErrorReplyAs(failure.code() == http::error::header_limit ? 431 : 400,
                                     Invalid("this is not valid HTTP: ", failure.code().message()));
    } else if (!exchange.is_counted_) {
      throw;
    } else if (failure.code() == asio::error::operation_aborted) {
      collector.Fail(absl::DeadlineExceededError("the body is arriving too slowly"), 408);
    } else {
      collector.Fail(Invalid("the body is incomplete"));
    }
  }
  co_return false;
}

asio::awaitable<void> HttpConnection::Parse(Exchange& exchange, bool whole) {
  auto& parser = exchange.parser_;
  const Clock::time_point start = Clock::now();
  size_t bytes = 0;
  while (!(whole ? parser.is_done() : parser.is_header_done())) {
    // Some clients end a body with a line break that they do not count.
    while (!parser.got_some() && received_.size() > 0 &&
           absl::StrContains("\r\n", *static_cast<const char*>(received_.data().data()))) {
      received_.consume(1);
    }
    error_code error = http::error::need_more;
    if (received_.size() > 0) received_.consume(parser.put(received_.data(), error));
    if (!error) continue;
    if (error != http::error::need_more) throw system_error(error);
    if (received_.size() > kMaxHeaderBytes || bytes > kMaxDroppedBytes) {
      throw system_error(http::error::header_limit);
    }
    deadline_ = std::min(Clock::now() + kMostSilence,
                         start + (whole ? TransferTime(bytes) : Clock::duration(kHeaderTime)));
    const size_t size =
        co_await stream_.ReadSome(received_.prepare(whole ? kBodyReadBytes : kHeaderReadBytes));
    received_.commit(size);
    bytes += size;
  }
}

// Waits even if the connection is cut, since the route still holds the request.
asio::awaitable<void> HttpConnection::Answer(Exchange& exchange) {
  deadline_ = Clock::time_point::max();
  exchange.Dispatch();
  while (!exchange.reply_) {
    answer_wait_.expires_after(kClientWatchInterval);
    co_await answer_wait_.async_wait(asio::as_tuple(asio::use_awaitable));
    if (!exchange.reply_ && stream_.ClientHasLeft()) exchange.abandoned_ = true;
  }
}

asio::awaitable<void> HttpConnection::Send(std::string head, const HttpReply& content) {
  std::vector<asio::const_buffer> buffers = {asio::buffer(head), asio::buffer(content.body)};
  for (const std::string& attachment : content.attachments) {
    buffers.push_back(asio::buffer(attachment));
  }
  const Clock::time_point end = Clock::now() + TransferTime(content.bytes());
  for (std::span<asio::const_buffer> rest = buffers; !rest.empty();) {
    deadline_ = std::min(Clock::now() + kMostReplyStall, end);
    size_t sent = co_await stream_.WriteSome(rest);
    for (; !rest.empty() && sent >= rest.front().size(); rest = rest.subspan(1)) {
      sent -= rest.front().size();
    }
    if (!rest.empty()) rest.front() += sent;
  }
}

// One slow timer is cheaper than a new one for each read and write.
void HttpConnection::WatchDeadline() {
  watchdog_.expires_after(seconds(1));
  watchdog_.async_wait([self = shared_from_this()](error_code error) {
    if (error || !self->stream_.socket().is_open()) return;
    if (Clock::now() >= self->deadline_) self->stream_.socket().cancel(error);
    self->WatchDeadline();
  });
}

void HttpConnection::Close() {
  watchdog_.cancel();
  stream_.Close(port_.closer);
}

}  // namespace octavo
