// How many threads this process can really keep busy.
#pragma once

#include <filesystem>
#include <optional>

namespace octavo {

// The least of the affinity mask and the cgroup quota, rounded down. At least 1.
int UsableCpus();

// The tightest CPU quota on this process's cgroup and those above it, for cgroup v1 or v2. `root`
// is the folder that holds proc and sys.
std::optional<double> CgroupCpuQuota(const std::filesystem::path& root = "/");

}  // namespace octavo
