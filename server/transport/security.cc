#include "server/transport/security.h"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "kernels/errors.h"
#include "server/core/log.h"
#include "server/core/text_file.h"

namespace octavo {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

Owned<BIO> ReaderOf(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free_all};
}

Owned<X509> NextCertificate(BIO* reader) {
  return {PEM_read_bio_X509(reader, nullptr, nullptr, nullptr), X509_free};
}

// An empty file is refused, since it would silently turn its protection off.
absl::StatusOr<std::string> ReadSecret(const std::filesystem::path& path) {
  if (path.empty()) return "";
  ABSL_ASSIGN_OR_RETURN(std::string text, ReadTextFile(path));
  absl::StripAsciiWhitespace(&text);
  if (text.empty()) return Invalid(path.string(), " is empty");
  return text;
}

absl::StatusOr<std::string> ReadCertificates(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(std::string text, ReadSecret(path));
  if (text.empty()) return text;
  const Owned<BIO> reader = ReaderOf(text);
  int count = 0;
  while (NextCertificate(reader.get()) != nullptr) ++count;
  if (count == 0) return Invalid(path.string(), " holds no certificate in PEM format");
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return Invalid(path.string(), ": certificate ", count + 1, " is damaged or cut short");
  }
  return text;
}

// A context also refuses a key or certificate that is too weak for it.
absl::Status CheckIdentity(const Security& security) {
  const auto no_password = [](char*, int, int, void*) { return -1; };
  const Owned<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(ReaderOf(security.private_key).get(), nullptr, no_password, nullptr),
      EVP_PKEY_free);
  const Owned<X509> certificate = NextCertificate(ReaderOf(security.certificate).get());
  const Owned<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (key != nullptr &&
      SSL_CTX_use_cert_and_key(context.get(), certificate.get(), key.get(), nullptr, 1) == 1) {
    return absl::OkStatus();
  }
  return Invalid(
      "the TLS key must be in PEM format, not encrypted, and the one that matches the certificate");
}

absl::StatusOr<std::vector<std::string>> ReadTokens(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadSecret(path));
  std::vector<std::string> tokens =
      absl::StrSplit(text, absl::ByAnyChar("\r\n"), absl::SkipWhitespace());
  for (std::string& token : tokens) {
    absl::StripAsciiWhitespace(&token);
    if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
      return Invalid(path.string(), " must hold one token a line, in ASCII and without spaces");
    }
  }
  return tokens;
}

}  // namespace

absl::StatusOr<Security> Security::Read(const SecurityFiles& files) {
  const absl::Cleanup forget_errors = ERR_clear_error;
  Security security;
  ABSL_ASSIGN_OR_RETURN(security.certificate, ReadCertificates(files.certificate));
  ABSL_ASSIGN_OR_RETURN(security.private_key, ReadSecret(files.private_key));
  ABSL_ASSIGN_OR_RETURN(security.client_ca, ReadCertificates(files.client_ca));
  ABSL_ASSIGN_OR_RETURN(security.tokens, ReadTokens(files.token));
  if (security.tls()) {
    ABSL_RETURN_IF_ERROR(CheckIdentity(security));
  }
  return security;
}

bool Security::Admits(std::string_view authorization) const {
  constexpr std::string_view kScheme = "Bearer ";
  if (tokens.empty()) return true;
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) return false;
  const std::string_view given = absl::StripAsciiWhitespace(authorization.substr(kScheme.size()));
  return std::ranges::any_of(tokens, [&](const std::string& token) {
    return given.size() == token.size() &&
           CRYPTO_memcmp(given.data(), token.data(), token.size()) == 0;
  });
}

SecuritySource::SecuritySource(SecurityFiles files, Security first)
    : files_(std::move(files)), current_(std::make_shared<const Security>(std::move(first))) {}

std::shared_ptr<const Security> SecuritySource::current() const {
  const absl::ReaderMutexLock lock(mutex_);
  return current_;
}

void SecuritySource::Reload() {
  last_failure_ = absl::OkStatus();
  Adopt(Security::Read(files_));
}

void SecuritySource::Poll() {
  absl::StatusOr<Security> read = Security::Read(files_);
  if (std::exchange(last_polled_, read) == read) Adopt(std::move(read));
}

void SecuritySource::Adopt(absl::StatusOr<Security> read) {
  if (std::exchange(last_failure_, read.status()) != read.status() && !read.ok()) {
    Log(LogLevel::kError, "security_reload_failed", {{"reason", read.status().message()}});
  }
  if (!read.ok() || *read == *current()) return;
  {
    const absl::MutexLock lock(mutex_);
    current_ = std::make_shared<const Security>(*std::move(read));
  }
  Log(LogLevel::kInfo, "security_reloaded");
}

}  // namespace octavo
