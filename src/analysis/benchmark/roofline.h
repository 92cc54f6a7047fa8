#pragma once

#include "brink/benchmark.h"
#include "compile/placement.h"

namespace brink {

/// The peaks of the devices and precisions that the counters name, where the device can measure them.
std::vector<DevicePeak> measure_peaks(std::span<const Target> targets, std::span<const Counter> counters);

}  // namespace brink
