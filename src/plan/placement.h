#pragma once

#include "plan/device.h"

namespace brink {

/// One of the devices that a model is compiled for.
struct Target {
  /// It outlives what is planned for it.
  Device* device = nullptr;
  std::string name;
};

/// Where a graph is to run.
struct Placement {
  /// In order of preference.
  std::vector<Target> targets;
  /// By the name of a source node: the target that it must run on.
  std::shared_ptr<const std::map<std::string, size_t>> affinity = {};
  /// How many plans lie around this one.
  size_t depth = 0;

  Placement nested() const {
    Placement inner = *this;
    ++inner.depth;
    return inner;
  }
};

}  // namespace brink
