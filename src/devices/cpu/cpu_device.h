#pragma once

#include "base/threads/thread_pool.h"
#include "brink/devices.h"
#include "compile/device.h"
#include "compile/device_options.h"
#include "execute/cpu/traits.h"

namespace brink {

/// The tuned kernels. With 0 threads it uses every core that the process may.
std::unique_ptr<Device> make_cpu_device(int threads, const CpuTraits& traits = {},
                                        Denormals denormals = Denormals::kept);
/// With the settings of cpu_settings().
std::unique_ptr<Device> make_cpu_device(const DeviceOptions& options);
std::vector<DeviceSetting> cpu_settings();

/// The processor, its usable cores and the instruction set in use.
std::string describe_cpu();

}  // namespace brink
