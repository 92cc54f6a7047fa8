#pragma once

#include "compile/device.h"

namespace brink {

inline constexpr const char* kVpuName = "VPU_SIM";

/// Imitates an FP16-only vision accelerator: MYRIAD's list of operators, and every tensor and weight rounded to FP16,
/// over the CPU's kernels.
std::unique_ptr<Device> make_vpu_device(int threads);

std::string describe_vpu();

}  // namespace brink
