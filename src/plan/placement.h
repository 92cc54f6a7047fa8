#pragma once

#include "plan/device.h"

namespace brink {

/// Where a graph is to run.
struct Placement {
  /// It outlives what is planned for it.
  Device* device = nullptr;
  std::string device_name;
  /// How many plans lie around this one.
  size_t depth = 0;

  Placement nested() const { return {device, device_name, depth + 1}; }
};

}  // namespace brink
