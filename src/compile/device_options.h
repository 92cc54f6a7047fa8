#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "brink/samples.h"

namespace brink {

/// What a device learnt from calibration data, so that a later compilation of the same model needs none.
struct KeptCalibration {
  /// 0 while it holds nothing.
  std::size_t samples = 0;
  /// Numbers by table and by the name of a tensor or layer. Only the device knows what they mean.
  std::map<std::string, std::map<std::string, std::vector<double>>> tables = {};
  /// Set by a device that refuses the model because it has neither this nor calibration data.
  bool is_missed = false;
};

/// What a device is made with. A bad value throws InvalidArgument, which names the setting.
struct DeviceOptions {
  /// 0 means one for each usable core.
  int threads = 0;
  /// Whether its programs will be asked for the times of their steps.
  bool counters = false;
  /// The device is only asked where nodes would go, and will compile nothing.
  bool is_query = false;
  /// Those of CompileOptions::settings that the device lists, under the first of their keys.
  std::map<std::string, std::string, std::less<>> settings = {};
  /// Only for a device that takes_calibration.
  Samples calibration = {};
  /// Filled if there is calibration data, and used in its place if there is none. May be null.
  std::shared_ptr<KeptCalibration> kept_calibration = {};

  std::optional<std::string> text(std::string_view key) const;
  std::optional<std::int64_t> integer(std::string_view key, std::int64_t least, std::int64_t most) const;
  /// YES, ON, TRUE or 1, or their opposites, in any letter case.
  std::optional<bool> boolean(std::string_view key) const;
  /// The items between commas, trimmed. Empty if the setting was not given.
  std::vector<std::string> list(std::string_view key) const;
};

}  // namespace brink
