#pragma once

#include <string>
#include <vector>

namespace brink {

struct DeviceInfo {
  /// What Model::compile() takes.
  std::string name;
  std::string description;
  /// Whether it only imitates other hardware, so that its times say nothing about that hardware.
  bool emulated = false;
};

/// What can run on this machine, the default first.
std::vector<DeviceInfo> available_devices();

}  // namespace brink
