#include "server/api/security.h"

#include <openssl/crypto.h>

#include <algorithm>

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

}  // namespace

absl::StatusOr<Security> Security::Read(const SecurityFiles& files) {
  Security security;
  ABSL_ASSIGN_OR_RETURN(security.certificate, ReadSecret(files.certificate));
  ABSL_ASSIGN_OR_RETURN(security.private_key, ReadSecret(files.private_key));
  ABSL_ASSIGN_OR_RETURN(security.client_ca, ReadSecret(files.client_ca));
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
