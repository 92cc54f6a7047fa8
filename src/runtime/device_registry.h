#pragma once

#include "plan/device.h"

namespace brink {

/// A device that a model can be compiled for.
struct DeviceEntry {
  const char* name;
  std::string (*describe)();
  /// Null for REFERENCE, which runs no plans.
  std::unique_ptr<Device> (*make)(int threads);
};

/// In any letter case. Throws InvalidArgument with the names that there are.
const DeviceEntry& find_device(std::string_view name);

}  // namespace brink
