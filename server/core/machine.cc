#include "server/core/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_split.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

// "max" and -1 both mean no quota, and leave no positive number here.
std::optional<double> QuotaOf(const fs::path& group) {
  double quota = 0;
  double period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  if (quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
}

std::optional<double> MemoryLimitOf(const fs::path& group) {
  double bytes = 0;
  std::ifstream(group / "memory.max") >> bytes;
  std::ifstream(group / "memory.limit_in_bytes") >> bytes;
  return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

std::optional<double> TightestLimit(const fs::path& root, const std::string& controller,
                                    std::optional<double> (*limit_of)(const fs::path&)) {
  std::optional<double> tightest;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // "0::/path" for v2, and "4:cpu,cpuacct:/path" for v1.
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(parts[1], ',');
    if (!parts[1].empty() && !absl::c_linear_search(controllers, controller)) continue;
    const fs::path mount = root / "sys/fs/cgroup" / (parts[1].empty() ? "" : controller);
    for (fs::path group = fs::path(parts[2]).relative_path();; group = group.parent_path()) {
      const std::optional<double> quota = limit_of(mount / group);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (group.empty()) break;
    }
  }
  return tightest;
}

}  // namespace

std::optional<double> CgroupCpuQuota(const fs::path& root) {
  return TightestLimit(root, "cpu", QuotaOf);
}

std::optional<double> CgroupMemoryLimit(const fs::path& root) {
  return TightestLimit(root, "memory", MemoryLimitOf);
}

size_t UsableMemory() {
  const auto machine = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return static_cast<size_t>(std::min(machine, CgroupMemoryLimit().value_or(machine)));
}

std::chrono::nanoseconds CpuTime(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

size_t RaiseOpenFileLimit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const rlimit raised{files.rlim_max, files.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : files.rlim_cur;
}

int UsableCpus() {
  cpu_set_t mask;
  const double allowed = sched_getaffinity(0, sizeof(mask), &mask) == 0
                             ? CPU_COUNT(&mask)
                             : std::thread::hardware_concurrency();
  return std::max(1, static_cast<int>(std::min(allowed, CgroupCpuQuota().value_or(allowed))));
}

}  // namespace octavo
