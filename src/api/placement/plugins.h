#pragma once

#include "api/placement/device_registry.h"

namespace brink {

/// The devices that load_device_plugin() has added, after those that BRINK_DEVICE_PLUGINS names.
std::vector<DeviceEntry> plugin_devices();

}  // namespace brink
