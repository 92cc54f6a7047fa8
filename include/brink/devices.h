#pragma once

#include <map>
#include <string>
#include <vector>

namespace brink {

/// Something that a device takes in CompileOptions::settings.
struct DeviceSetting {
  std::string key;
  std::string description;
  /// Other keys that mean the same.
  std::vector<std::string> aliases = {};
};

struct DeviceInfo {
  /// What Model::compile() takes.
  std::string name;
  std::string description;
  /// Whether it only imitates other hardware, so that its times say nothing about that hardware.
  bool emulated = false;
  std::vector<DeviceSetting> settings = {};
};

/// What can run on this machine, the default first.
std::vector<DeviceInfo> available_devices();

/// Adds the device of a library built on brink/c/device.h, or those of the libraries in a folder, for the rest of the
/// process. Returns their names. Loading a library again changes nothing.
std::vector<std::string> load_device_plugin(const std::string& path);

/// Reads CompileOptions::affinity from a text file with a node and a device on each line. # starts a comment.
std::map<std::string, std::string> read_affinity(const std::string& path);

}  // namespace brink
