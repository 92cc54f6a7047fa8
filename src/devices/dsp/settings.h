#pragma once

#include "compile/device_options.h"
#include "transform/quantize/scheme.h"

namespace brink::dsp {

/// TIDL's options, read and checked.
struct Settings {
  explicit Settings(const DeviceOptions& options);

  int tensor_bits = 8;
  quantizer::Scheme scheme;
  /// Nothing for all of them.
  std::optional<size_t> calibration_frames;
  /// 0 without bias calibration.
  int calibration_iterations = 0;
  std::vector<std::string> wide_outputs;
  std::vector<std::string> wide_weights;
  std::optional<double> mixed_precision_factor;
  /// Nothing to go by what the model is.
  std::optional<bool> is_prequantized;
  bool converts_inputs = true;
  bool converts_outputs = true;

  /// In lower case. A number is replaced by the name of that TFLite operator.
  std::vector<std::string> denied_types;
  std::vector<std::string> denied_names;
  std::vector<std::string> allowed_names;

  int debug_level = 0;
  std::optional<std::string> artifacts_folder;
  /// Settings that were given and have no effect, a line each.
  std::vector<std::string> notices;
};

}  // namespace brink::dsp
