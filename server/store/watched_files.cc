#include "server/store/watched_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"

namespace octavo {
namespace {

constexpr auto kQuietTimeWithHoles = std::chrono::seconds(10);
// Older kernel headers lack them.
constexpr uint32_t kCifsMagic = 0xFF534D42;
constexpr uint32_t kSmb2Magic = 0xFE534D42;

// Linux grants no lease for reading while there is a writer. It tells only the file's owner, or a
// process with CAP_LEASE.
bool HasWriter(int descriptor) {
  // A writer that comes meanwhile raises a signal, and this one is ignored.
  fcntl(descriptor, F_SETSIG, SIGURG);
  if (fcntl(descriptor, F_SETLEASE, F_RDLCK) == 0) {
    fcntl(descriptor, F_SETLEASE, F_UNLCK);
    return false;
  }
  const bool refused = errno == EAGAIN;
  // These also refuse when their server has given them no delegation.
  struct statfs system{};
  fstatfs(descriptor, &system);
  const auto type = static_cast<uint32_t>(system.f_type);
  return refused && type != NFS_SUPER_MAGIC && type != kCifsMagic && type != kSmb2Magic;
}

}  // namespace

std::optional<uint32_t> ChecksumOf(const std::filesystem::path& path) {
  if (!IsFile(path)) return std::nullopt;
  std::ifstream file(path, std::ios::binary);
  std::string block(size_t{256} << 10, '\0');
  absl::crc32c_t sum{0};
  while (file.read(block.data(), std::ssize(block)) || file.gcount() > 0) {
    sum = absl::ExtendCrc32c(sum, {block.data(), static_cast<size_t>(file.gcount())});
  }
  return file.eof() ? std::optional(static_cast<uint32_t>(sum)) : std::nullopt;
}

bool WatchedFiles::NoticeChanges() {
  bool changed = false;
  for (auto& [path, known] : files_) {
    File now = Look(path);
    if (now.state == known.state) continue;
    // `cp -p` over a file leaves all as it was but the change time, and so does a chmod.
    const bool is_same = known.checksum && now.state.fingerprint == known.state.fingerprint &&
                         ChecksumOf(path) == known.checksum;
    if (is_same) now.checksum = known.checksum;
    changed |= !is_same;
    known = std::move(now);
  }
  return changed;
}

WatchedFiles::File WatchedFiles::Look(const std::filesystem::path& path) const {
  File file{StateOf(path)};
  const auto known = files_.find(path);
  return known != files_.end() && known->second.state == file.state ? known->second : file;
}

absl::Status CheckSettled(const std::filesystem::path& path, const WatchedFiles::File& file,
                          Clock::duration quiet_time) {
  if (file.state.fingerprint.empty()) return absl::OkStatus();
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  // The importer says why.
  if (descriptor < 0) return absl::OkStatus();
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  const std::string name = path.filename().string();
  if (HasWriter(descriptor)) return absl::AbortedError(name + " is open for writing");
  // The clock of a file server may be ahead of ours.
  const Clock::duration age = std::max<Clock::duration>(
      std::chrono::system_clock::now() - file.state.changed, Clock::now() - file.seen);
  if (age < quiet_time) return absl::AbortedError(name + " is still changing");
  const off_t hole = lseek(descriptor, 0, SEEK_HOLE);
  if (age < kQuietTimeWithHoles && hole >= 0 && std::cmp_less(hole, file.state.bytes)) {
    return absl::AbortedError(name + " has parts that are not yet written");
  }
  return absl::OkStatus();
}

}  // namespace octavo
