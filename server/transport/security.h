// Who may use the API ports, and how connections to them are protected.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"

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
  // much of a token is right.
  bool Admits(std::string_view authorization) const;

  bool operator==(const Security&) const = default;

  std::string certificate;
  std::string private_key;
  // If set, clients need a certificate that it signed.
  std::string client_ca;
  std::vector<std::string> tokens;
};

// The last usable contents of the files. With none, it protects nothing.
class SecuritySource {
 public:
  explicit SecuritySource(SecurityFiles files = {}, Security first = {});

  // Thread-safe.
  std::shared_ptr<const Security> current() const;

  // Both read the files again, log what comes of it, and are for one thread. Poll takes new
  // contents only when it finds them for the second time, since they may be half written.
  void Reload();
  void Poll();

 private:
  void Adopt(absl::StatusOr<Security> read);

  const SecurityFiles files_;
  absl::StatusOr<Security> last_polled_;
  absl::Status last_failure_;
  mutable absl::Mutex mutex_;
  std::shared_ptr<const Security> current_ ABSL_GUARDED_BY(mutex_);
};

inline constexpr char kTokenRefusal[] =
    "the call needs the header 'authorization: Bearer TOKEN', with the server's token";

}  // namespace octavo
