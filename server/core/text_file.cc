#include "server/core/text_file.h"

#include <cerrno>
#include <fstream>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "kernels/errors.h"

namespace octavo {

absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path) {
  constexpr size_t kMaxBytes = size_t{1} << 20;
  const std::string name = path.filename();
  std::error_code error;
  const size_t bytes = std::filesystem::file_size(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot read ", name));
  if (bytes > kMaxBytes) return Invalid(name, " has ", bytes, " bytes; the limit is ", kMaxBytes);
  std::string text(bytes, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", name));
  text.resize(file.read(text.data(), static_cast<std::streamsize>(bytes)).gcount());
  if (text.find('\0') != std::string::npos) return Invalid(name, " is not UTF-8 text");
  return absl::StrReplaceAll(absl::StripPrefix(text, "\xEF\xBB\xBF"),
                             {{"\r\n", "\n"}, {"\r", "\n"}});
}

}  // namespace octavo
