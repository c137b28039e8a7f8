#include "server/core/cpu_count.h"

#include <sched.h>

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

}  // namespace

std::optional<double> CgroupCpuQuota(const fs::path& root) {
  std::optional<double> tightest;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // "0::/path" for v2, and "4:cpu,cpuacct:/path" for v1.
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(parts[1], ',');
    if (!parts[1].empty() && !absl::c_linear_search(controllers, "cpu")) continue;
    const fs::path mount = root / "sys/fs/cgroup" / (parts[1].empty() ? "" : "cpu");
    for (fs::path group = fs::path(parts[2]).relative_path();; group = group.parent_path()) {
      const std::optional<double> quota = QuotaOf(mount / group);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (group.empty()) break;
    }
  }
  return tightest;
}

int UsableCpus() {
  cpu_set_t mask;
  const double allowed = sched_getaffinity(0, sizeof(mask), &mask) == 0
                             ? CPU_COUNT(&mask)
                             : std::thread::hardware_concurrency();
  return std::max(1, static_cast<int>(std::min(allowed, CgroupCpuQuota().value_or(allowed))));
}

}  // namespace octavo
