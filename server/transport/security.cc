#include "server/transport/security.h"

#include <openssl/crypto.h>
#include <openssl/pem.h>

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "kernels/errors.h"
#include "server/core/text_file.h"

namespace octavo {
namespace {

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
  const std::unique_ptr<BIO, decltype(&BIO_free)> source(BIO_new_mem_buf(text.c_str(), -1),
                                                         BIO_free);
  X509* first = PEM_read_bio_X509(source.get(), nullptr, nullptr, nullptr);
  if (first == nullptr) return Invalid(path.string(), " holds no certificate in PEM format");
  X509_free(first);
  return text;
}

}  // namespace

absl::StatusOr<Security> Security::Read(const SecurityFiles& files) {
  Security security;
  ABSL_ASSIGN_OR_RETURN(security.certificate, ReadCertificates(files.certificate));
  ABSL_ASSIGN_OR_RETURN(security.private_key, ReadSecret(files.private_key));
  ABSL_ASSIGN_OR_RETURN(security.client_ca, ReadCertificates(files.client_ca));
  ABSL_ASSIGN_OR_RETURN(security.token, ReadSecret(files.token));
  if (!std::ranges::all_of(security.token, absl::ascii_isgraph)) {
    return Invalid(files.token.string(), " must hold one token, in ASCII and without spaces");
  }
  return security;
}

bool Security::Admits(std::string_view authorization) const {
  constexpr std::string_view kScheme = "Bearer ";
  if (token.empty()) return true;
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) return false;
  const std::string_view given = absl::StripAsciiWhitespace(authorization.substr(kScheme.size()));
  return given.size() == token.size() &&
         CRYPTO_memcmp(given.data(), token.data(), token.size()) == 0;
}

}  // namespace octavo
