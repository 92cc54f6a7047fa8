#include <sched.h>

#include <algorithm>
#include <cstdio>

#include "base/text.h"
#include "base/threads/thread_pool.h"

namespace brink {
namespace {

/// Empty if there is no such file.
std::string small_file(const std::string& path) {
  std::string text(4096, 0);
  std::FILE* file = std::fopen(path.c_str(), "re");
  text.resize(file != nullptr ? std::fread(text.data(), 1, text.size(), file) : 0);
  if (file != nullptr) std::fclose(file);
  return text;
}

std::optional<int> cores_of_group(const std::string& folder) {
  std::string limit = small_file(folder + "/cpu.max");
  if (limit.empty()) limit = small_file(folder + "/cpu.cfs_quota_us") + small_file(folder + "/cpu.cfs_period_us");
  long quota = 0;
  long period = 0;
  if (std::sscanf(limit.c_str(), "%ld %ld", &quota, &period) != 2 || quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::clamp(quota / period, 1L, 1L << 20));
}

}  // namespace

std::optional<int> cgroup_cores(const std::string& root) {
  std::optional<int> least;
  // Each line is ID:CONTROLLERS:PATH. Version 2 names no controllers.
  for (const std::string& line : split(small_file(root + "/proc/self/cgroup"), '\n')) {
    const std::vector<std::string> fields = split(line, ':');
    if (fields.size() < 3 || !(fields[1].empty() || ("," + fields[1] + ",").find(",cpu,") != std::string::npos))
      continue;
    const std::string mount = root + "/sys/fs/cgroup/" + fields[1];
    for (std::string path = line.substr(fields[0].size() + fields[1].size() + 2) + "/";
         path.find('/') != std::string::npos;) {
      path.resize(path.rfind('/'));
      if (const auto cores = cores_of_group(mount + path)) least = std::min(*cores, least.value_or(*cores));
    }
  }
  return least;
}

int usable_cores() {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min(cores, cgroup_cores().value_or(cores)));
}

}  // namespace brink
