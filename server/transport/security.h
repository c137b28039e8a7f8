// Who may use the API ports, and how connections to them are protected.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace octavo {

// Each may be empty. The first three are in PEM format.
struct SecurityFiles {
  std::filesystem::path certificate;
  std::filesystem::path private_key;
  std::filesystem::path client_ca;
  std::filesystem::path token;
};

// The contents of those files.
struct Security {
  static absl::StatusOr<Security> Read(const SecurityFiles& files);

  bool tls() const { return !certificate.empty(); }
  // Whether a request with this `authorization` header may go on. Its time does not depend on how
  // much of the token is right.
  bool Admits(std::string_view authorization) const;

  std::string certificate;
  std::string private_key;
  // If set, clients need a certificate that it signed.
  std::string client_ca;
  std::string token;
};

inline constexpr char kTokenRefusal[] =
    "the call needs the header 'authorization: Bearer TOKEN', with the server's token";

}  // namespace octavo
