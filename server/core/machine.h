// How much of the machine this process can really use.
#pragma once

#include <chrono>
#include <cstddef>
#include <ctime>
#include <filesystem>
#include <optional>

namespace octavo {

// The least of the affinity mask and the cgroup quota, rounded down. At least 1.
int UsableCpus();
// The least of the machine's memory and the cgroup's limit.
size_t UsableMemory();

// The tightest limit on this process's cgroup and those above it, for cgroup v1 or v2. `root` is
// the folder that holds proc and sys.
std::optional<double> CgroupCpuQuota(const std::filesystem::path& root = "/");
std::optional<double> CgroupMemoryLimit(const std::filesystem::path& root = "/");

// Of a thread or of the process, as the clock says.
std::chrono::nanoseconds CpuTime(clockid_t clock);

// Raises the soft limit on open files to the hard one, and returns it.
size_t RaiseOpenFileLimit();

}  // namespace octavo
