#pragma once

#include <functional>

#include "brink/compiled_model.h"
#include "brink/devices.h"
#include "compile/device.h"
#include "compile/device_options.h"

namespace brink {

/// A device that a model can be compiled for.
struct DeviceEntry {
  std::string name;
  /// One line for available_devices(), which leaves the device out if this throws an Error.
  std::function<std::string()> describe;
  /// Throws if the device cannot be used here.
  std::function<std::unique_ptr<Device>(const DeviceOptions&)> make;
  std::vector<DeviceSetting> settings = {};
  bool emulated = false;
  bool takes_calibration = false;
};

/// Those that need no plugin.
std::vector<DeviceEntry> built_in_devices();

/// In any letter case. Throws InvalidArgument with the names that there are.
DeviceEntry find_device(std::string_view name);

/// The names of the devices that pass the test, whether or not they can be used here.
std::vector<std::string> devices_with(const std::function<bool(const DeviceEntry&)>& test);

/// What each of `devices` is to be made with. Throws InvalidArgument for a setting that none of them takes.
std::vector<DeviceOptions> options_for(std::span<const DeviceEntry> devices, const CompileOptions& options);

}  // namespace brink
