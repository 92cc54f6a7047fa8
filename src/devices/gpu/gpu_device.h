#pragma once

#include "brink/devices.h"
#include "plan/device.h"
#include "plan/device_options.h"

namespace brink {

/// Runs models through OpenCL. Throws Unsupported, with what to install, if there is no device.
std::unique_ptr<Device> make_gpu_device(const DeviceOptions& options);
/// Which OpenCL device that is. Throws as make_gpu_device() does.
std::string describe_gpu();
std::vector<DeviceSetting> gpu_settings();

}  // namespace brink
