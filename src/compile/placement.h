#pragma once

#include "compile/device.h"

namespace brink {

/// One of the devices that a model is compiled for.
struct Target {
  /// It outlives what is compiled for it.
  Device* device = nullptr;
  std::string name;
};

/// Where a graph is to run.
struct Placement {
  /// In order of preference.
  std::vector<Target> targets;
  /// By the name of a source node: the target that it must run on.
  std::shared_ptr<const std::map<std::string, size_t>> affinity = {};

  /// Whether large tensors that follow from sizes alone, such as masks, are left to kernels. Otherwise binding
  /// evaluates them, so that no device has to take their operators.
  bool computes_masks() const { return targets.size() == 1 && targets[0].device->is_host(); }
};

}  // namespace brink
