#include "kernels/processor.h"

#include <cpuinfo.h>
#include <unistd.h>

namespace brink::kernels {
namespace {

/// Without these, as in a chroot or in AWS Lambda on Arm, cpuinfo prints errors and fails.
bool has_system_files() {
  const auto can_read = [](const char* path) { return access(path, R_OK) == 0; };
  return can_read("/proc/cpuinfo") && (CPUINFO_ARCH_X86_64 != 0 || (can_read("/sys/devices/system/cpu/possible") &&
                                                                    can_read("/sys/devices/system/cpu/present")));
}

Processor ask_cpuinfo() {
  Processor found;
  if (!has_system_files() || !cpuinfo_initialize()) return found;
  if (const cpuinfo_package* package = cpuinfo_get_package(0)) {
    const std::string_view name = package->name;
    if (!name.empty() && name != "Unknown") found.name = name;
  }
  if (const cpuinfo_cache* cache = cpuinfo_get_l2_cache(0)) found.level2_bytes = cache->size;
  for (std::uint32_t i = 0; i < cpuinfo_get_l3_caches_count(); ++i) found.level3_bytes += cpuinfo_get_l3_cache(i)->size;
  return found;
}

}  // namespace

const Processor& processor() {
  static const Processor found = ask_cpuinfo();
  return found;
}

}  // namespace brink::kernels
