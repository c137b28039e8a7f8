#include "server/core/machine.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <string>

namespace octavo {
namespace {

namespace fs = std::filesystem;

std::optional<double> QuotaWith(const std::string& memberships,
                                const std::map<std::string, std::string>& cgroup_files,
                                decltype(&CgroupCpuQuota) read = CgroupCpuQuota) {
  const fs::path root = fs::path(::testing::TempDir()) / ("cgroup-" + std::to_string(getpid()));
  const auto write = [](const fs::path& path, const std::string& text) {
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  };
  write(root / "proc/self/cgroup", memberships);
  for (const auto& [name, text] : cgroup_files) write(root / "sys/fs/cgroup" / name, text);
  const std::optional<double> quota = read(root);
  fs::remove_all(root);
  return quota;
}

TEST(CgroupCpuQuota, ReadsVersionTwo) {
  EXPECT_EQ(QuotaWith("0::/", {{"cpu.max", "250000 100000"}}), 2.5);
  EXPECT_EQ(QuotaWith("0::/", {{"cpu.max", "max 100000"}}), std::nullopt);
}

TEST(CgroupCpuQuota, TakesTheTightestOfTheEnclosingGroups) {
  EXPECT_EQ(QuotaWith("0::/pod/app", {{"pod/cpu.max", "200000 100000"},
                                      {"pod/app/cpu.max", "400000 100000"},
                                      {"other/cpu.max", "100000 100000"}}),
            2);
}

TEST(CgroupCpuQuota, ReadsVersionOneMountedAtItsOwnGroup) {
  const std::string memberships = "5:memory:/docker/x\n4:cpu,cpuacct:/docker/x";
  const auto files = [](const std::string& quota) -> std::map<std::string, std::string> {
    return {{"cpu/cpu.cfs_quota_us", quota}, {"cpu/cpu.cfs_period_us", "100000"}};
  };
  EXPECT_EQ(QuotaWith(memberships, files("50000")), 0.5);
  EXPECT_EQ(QuotaWith(memberships, files("-1")), std::nullopt);
}

TEST(CgroupMemoryLimit, ReadsBothVersions) {
  EXPECT_EQ(QuotaWith("0::/pod/app", {{"pod/memory.max", "2048"}, {"pod/app/memory.max", "max"}},
                      CgroupMemoryLimit),
            2048);
  EXPECT_EQ(QuotaWith("5:memory:/docker/x", {{"memory/memory.limit_in_bytes", "4096"}},
                      CgroupMemoryLimit),
            4096);
  EXPECT_EQ(QuotaWith("0::/", {{"memory.max", "max"}}, CgroupMemoryLimit), std::nullopt);
}

}  // namespace
}  // namespace octavo
