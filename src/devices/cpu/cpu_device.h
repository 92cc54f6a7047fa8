#pragma once

#include "devices/cpu/traits.h"
#include "plan/device.h"

namespace brink {

/// The tuned kernels. With 0 threads it uses every core that the process may.
std::unique_ptr<Device> make_cpu_device(int threads, const CpuTraits& traits = {});

/// The processor, its usable cores and the instruction set in use.
std::string describe_cpu();

}  // namespace brink
