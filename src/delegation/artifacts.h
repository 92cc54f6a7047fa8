#pragma once

#include "compile/device_options.h"
#include "delegation/options.h"

namespace brink::delegation {

/// What compiling leaves in the artifacts folder: the options, and the calibration of each model or piece of one.
struct Artifacts {
  static std::string path_in(const std::string& folder);
  /// Throws if there are none, or if they are damaged or of a later version.
  static Artifacts read(const std::string& folder);
  void write(const std::string& folder) const;

  OptionTexts options = {};
  /// By a hash of the model's bytes. A model that needed no samples has an empty one.
  std::map<std::string, KeptCalibration> pieces = {};
};

}  // namespace brink::delegation
