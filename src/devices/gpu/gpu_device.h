#pragma once

#include "brink/devices.h"
#include "compile/device.h"
#include "compile/device_options.h"

namespace brink {

/// Runs models through OpenCL. Throws Unsupported, with what to install, if there is no device.
/// A `number` chooses the OpenCL device, as the setting GPU_DEVICE does.
std::unique_ptr<Device> make_gpu_device(DeviceOptions options, std::optional<int64_t> number = {});
/// Which OpenCL device that is. Throws as make_gpu_device() does.
std::string describe_gpu();
std::vector<DeviceSetting> gpu_settings();

}  // namespace brink
