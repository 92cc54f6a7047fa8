#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "base/threads/thread_pool.h"

namespace brink {
namespace {

std::optional<int> cores_with(const std::map<std::string, std::string>& files) {
  std::string root = ::testing::TempDir() + "brink-XXXXXX";
  EXPECT_NE(mkdtemp(root.data()), nullptr);
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories(std::filesystem::path(root + name).parent_path());
    std::ofstream(root + name) << text << '\n';
  }
  const std::optional<int> cores = cgroup_cores(root);
  std::filesystem::remove_all(root);
  return cores;
}

TEST(CgroupCores, TakesTheTightestQuotaOnTheWayUp) {
  EXPECT_EQ(cores_with({{"/proc/self/cgroup", "0::/a/b"},
                        {"/sys/fs/cgroup/a/b/cpu.max", "max 100000"},
                        {"/sys/fs/cgroup/a/cpu.max", "350000 100000"},
                        {"/sys/fs/cgroup/cpu.max", "800000 100000"}}),
            3);
  EXPECT_EQ(cores_with({{"/proc/self/cgroup", "0::/"}, {"/sys/fs/cgroup/cpu.max", "50000 100000"}}), 1);
}

TEST(CgroupCores, ReadsVersionOneAsAContainerMountsIt) {
  EXPECT_EQ(cores_with({{"/proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/x"},
                        {"/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000"},
                        {"/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"}}),
            2);
}

TEST(CgroupCores, FindsNothingWithoutAQuota) {
  EXPECT_EQ(cores_with({}), std::nullopt);
  EXPECT_EQ(cores_with({{"/proc/self/cgroup", "4:cpu:/"},
                        {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"},
                        {"/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}),
            std::nullopt);
}

}  // namespace
}  // namespace brink
