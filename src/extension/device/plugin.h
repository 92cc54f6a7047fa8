#pragma once

#include "base/shared_library.h"
#include "brink/c/device.h"
#include "compile/device.h"
#include "compile/device_options.h"

namespace brink::extension {

/// A library that has a device, whose table has been checked.
struct DevicePlugin {
  SharedLibrary library;
  const brink_device* table;
};

/// Throws an Error that names the file if it is no such library.
DevicePlugin open_device_plugin(const std::string& path);

/// Throws what the plugin reports if it cannot open its device.
std::unique_ptr<Device> make_plugin_device(const DevicePlugin& plugin, const DeviceOptions& options);

}  // namespace brink::extension
