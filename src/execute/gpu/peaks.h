#pragma once

#include "execute/gpu/machine.h"

namespace brink::gpu {

/// Measured operations in f32, and bytes to and from the device's memory, in a second.
double measure_flops(Machine& machine);
double measure_bandwidth(Machine& machine);

}  // namespace brink::gpu
