// The files that one version's loads read: whether they have changed, and whether they are still
// being written. For one thread at a time.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "server/core/observer.h"
#include "server/store/files.h"

namespace octavo {

// Of the whole contents. Empty if they cannot be read.
std::optional<uint32_t> ChecksumOf(const std::filesystem::path& path);

class WatchedFiles {
 public:
  struct File {
    FileState state;
    // Set for a file that a load has read.
    std::optional<uint32_t> checksum;
    // Since when it has been in this state, at least.
    Clock::time_point seen = Clock::now();
  };
  using Files = std::map<std::filesystem::path, File>;

  // Whether any has changed since the last call. A chmod, a chown or a new link is no change.
  bool NoticeChanges();

  // The file as it is now.
  File Look(const std::filesystem::path& path) const;
  void Replace(Files files) { files_ = std::move(files); }

 private:
  Files files_;
};

// ABORTED if something has the file open for writing, or it changed less than `quiet_time` ago. A
// file with holes, as one has that is preallocated but not yet filled, needs ten seconds.
absl::Status CheckSettled(const std::filesystem::path& path, const WatchedFiles::File& file,
                          Clock::duration quiet_time);

}  // namespace octavo
