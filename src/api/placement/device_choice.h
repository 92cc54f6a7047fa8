#pragma once

#include "api/placement/device_registry.h"
#include "compile/placement.h"

namespace brink {

/// The devices that were made for one model.
struct DeviceSet {
  std::vector<std::unique_ptr<Device>> devices;
  Placement placement;

  std::vector<std::string> notices() const;
};

/// What a name such as "cpu" or "HETERO:GPU,CPU" stands for, with the options for each device.
class DeviceChoice {
 public:
  /// Throws InvalidArgument if the name or an option is wrong.
  DeviceChoice(std::string_view name, CompileOptions options);

  /// In its proper spelling.
  const std::string& name() const { return name_; }
  /// REFERENCE by itself runs the model as it was imported, with no program.
  bool is_reference() const;
  /// GPU.1 counts as GPU.
  bool includes(std::string_view device) const;
  /// The items of a setting that is a list, under the first of its keys.
  std::vector<std::string> setting(std::string_view key) const;
  void keep_calibration_in(const std::shared_ptr<KeptCalibration>& kept);
  /// Makes the devices for a graph as it was imported.
  DeviceSet open(const Graph& graph, bool is_query) const;

 private:
  std::string name_;
  std::vector<DeviceEntry> entries_;
  std::vector<DeviceOptions> options_;
  std::map<std::string, std::string> affinity_;
};

}  // namespace brink
