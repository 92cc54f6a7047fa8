#pragma once

#include "brink/compiled_model.h"
#include "openvino/core/any.hpp"

// OpenVINO's device names and configuration keys, in brink's terms. python/brink/openvino/_config.py does the same.
namespace brink::compat {

using Config = std::map<std::string, std::string>;

/// What a device name and a configuration come to.
struct Choice {
  std::string device;
  CompileOptions options = {};
  /// How many requests keep the device busy.
  int requests = 1;
  /// What was asked for and is not done.
  std::vector<std::string> notices = {};
};

std::string upper_case(std::string_view text);
/// With the keys in today's spelling.
Config modernized(const Config& config);
/// The devices that a name such as "HETERO:GPU.1,CPU" lists.
std::vector<std::string> device_names(const std::string& device);
/// `config` is in today's spelling.
Choice choose(const std::string& name, Config config);
/// One of the metrics or of the configuration, or a list of their keys.
ov::Any look_up(const ov::AnyMap& metrics, const Config& config, const std::string& key);

}  // namespace brink::compat
