#include "client/cpp/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub_callback.h>
#include <grpcpp/impl/proto_utils.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <limits>
#include <tuple>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace octavo::client {
namespace {

using google::protobuf::MessageLite;
using Stub = grpc::TemplatedGenericStubCallback<grpc::ByteBuffer, MessageLite>;

// Every call may safely be repeated. UNAVAILABLE is a lost connection or a server shutting down,
// and gRPC answers CANCELLED to a call that arrives in the instant when a server stops.
constexpr char kServiceConfig[] = R"({
  "loadBalancingConfig": [{"round_robin": {}}],
  "methodConfig": [{"name": [{}], "retryPolicy": {
    "maxAttempts": 5, "initialBackoff": "0.05s", "maxBackoff": "1s", "backoffMultiplier": 3,
    "retryableStatusCodes": ["UNAVAILABLE", "CANCELLED"]}}]
})";

constexpr size_t kMaxMessageBytes = std::numeric_limits<int32_t>::max();

grpc::ChannelArguments Arguments(const ClientOptions& options) {
  std::map<std::string, int> numbers = options.channel_arguments;
  numbers.insert({
      {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, -1},
      // A request larger than this buffer is never retried, and the default is below one image.
      {GRPC_ARG_PER_RPC_RETRY_BUFFER_SIZE, 256 << 20},
      // Notices a restarted server within a call's retries.
      {GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100},
      {GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000},
      // Gives up on a server that has frozen during a call, which is then retried on another.
      {GRPC_ARG_KEEPALIVE_TIME_MS, 10'000},
      {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000},
      {"grpc.http2.ping_timeout_ms", 10'000},
      {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
  });
  grpc::ChannelArguments arguments;
  for (const auto& [name, value] : numbers) arguments.SetInt(name, value);
  arguments.SetServiceConfigJSON(kServiceConfig);
  if (options.tls && !options.tls->server_name.empty()) {
    arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, options.tls->server_name);
  }
  return arguments;
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> UnverifiedCredentials(const Tls& tls) {
  namespace api = grpc::experimental;
  api::TlsChannelCredentialsOptions options;
  options.set_verify_server_certs(false);
  options.set_check_call_host(false);
  options.set_certificate_verifier(std::make_shared<api::NoOpCertificateVerifier>());
  if (!tls.key.empty()) {
    const auto identity = std::make_shared<api::InMemoryCertificateProvider>();
    ABSL_RETURN_IF_ERROR(identity->UpdateIdentityKeyCertPair(
        std::vector<api::IdentityKeyOrSignerCertPair>{{tls.key, tls.certificate}}));
    options.set_identity_certificate_provider(identity);
  }
  return api::TlsCredentials(options);
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> Credentials(
    const ClientOptions& options) {
  if (!options.tls) return grpc::InsecureChannelCredentials();
  const Tls& tls = *options.tls;
  if (tls.certificate.empty() != tls.key.empty()) {
    return absl::InvalidArgumentError("tls needs both a certificate and its key, or neither");
  }
  if (tls.verify_server) return grpc::SslCredentials({tls.ca, tls.key, tls.certificate});
  if (!options.token.empty()) {
    return absl::InvalidArgumentError("a token is not sent to a server that is not verified");
  }
  return UnverifiedCredentials(tls);
}

// Ignores the byte order mark and line ending that a token read from a file may have.
absl::StatusOr<std::string> Authorization(std::string_view token) {
  token = absl::StripAsciiWhitespace(absl::StripPrefix(token, "\xEF\xBB\xBF"));
  if (!std::ranges::all_of(token, absl::ascii_isprint)) {
    return absl::InvalidArgumentError("the token must be one line of printable ASCII");
  }
  return token.empty() ? "" : absl::StrCat("Bearer ", token);
}

std::string Target(std::string_view address) {
  const bool list = address.find(',') != address.npos && absl::ascii_isdigit(address.front());
  return list ? "ipv4:" + absl::StrReplaceAll(address, {{" ", ""}}) : std::string(address);
}

struct Call {
  Stub stub;
  std::string method;
  std::string authorization;
  absl::Time deadline;
  MessageLite& reply;
  absl::AnyInvocable<void(absl::Status)> done;
  bool may_repeat = false;
  grpc::ByteBuffer request;
};

void Attempt(const std::shared_ptr<Call>& call) {
  // gRPC rounds a deadline up to the millisecond, which is long enough for a call to run.
  if (call->deadline <= absl::Now()) {
    return call->done(absl::DeadlineExceededError("no time is left for the call"));
  }
  const auto context = std::make_shared<grpc::ClientContext>();
  context->set_deadline(absl::ToChronoTime(call->deadline));
  if (!call->authorization.empty()) context->AddMetadata("authorization", call->authorization);
  const auto finish = [call, context](const grpc::Status& result) {
    const absl::Status status(absl::StatusCode(result.error_code()), result.error_message());
    const bool repeats = absl::IsUnavailable(status) && std::exchange(call->may_repeat, false);
    repeats ? Attempt(call) : call->done(status);
  };
  call->stub.UnaryCall(context.get(), call->method, {}, &call->request, &call->reply, finish);
}

}  // namespace

absl::StatusOr<std::shared_ptr<Connection>> Connection::Open(std::string_view address,
                                                             const ClientOptions& options) {
  if (address.empty()) return absl::InvalidArgumentError("the address is empty");
  auto connection = std::make_shared<Connection>();
  connection->timeout_ = options.timeout;
  const auto retries = options.channel_arguments.find(GRPC_ARG_ENABLE_RETRIES);
  connection->retries_ = retries == options.channel_arguments.end() || retries->second != 0;
  ABSL_ASSIGN_OR_RETURN(connection->authorization_, Authorization(options.token));
  ABSL_ASSIGN_OR_RETURN(const auto credentials, Credentials(options));
  connection->channel_ =
      grpc::CreateCustomChannel(Target(address), credentials, Arguments(options));
  return connection;
}

void Connection::Send(const std::string& method, const MessageLite& request, MessageLite& reply,
                      absl::Time deadline, absl::AnyInvocable<void(absl::Status)> done) const {
  const size_t size = request.ByteSizeLong();
  if (size > kMaxMessageBytes) {
    return done(absl::InvalidArgumentError(
        absl::StrCat("the request has ", size, " bytes; gRPC's limit is ", kMaxMessageBytes)));
  }
  const auto call = std::make_shared<Call>(
      Call{Stub(channel_), method, authorization_, deadline, reply, std::move(done)});
  // gRPC retries no call whose reply has begun, and these replies are long enough to be cut short.
  call->may_repeat = retries_ && (method.ends_with("/ModelInfer") || method.ends_with("/Run") ||
                                  method.starts_with("/octavo.v1.TextService/"));
  grpc::Slice bytes(size);
  std::ignore = request.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(bytes.begin()));
  call->request = grpc::ByteBuffer(&bytes, 1);
  Attempt(call);
}

}  // namespace octavo::client
