#pragma once

#include "brink/precision.h"

namespace brink {

struct QuantizeOptions {
  /// How an activation's range follows from the values that it took.
  enum class Ranges : std::uint8_t {
    min_max,
    percentile,
    /// At 8 bits, the least squared error from rounding and clipping. At 16, twice the extremes, as headroom.
    least_error,
  };

  /// Of weights and activations: 8 or 16.
  int bits = 8;
  Ranges ranges = Ranges::least_error;
  /// For Ranges::percentile: all but 100 - percentile per cent of the values lie within each end.
  double percentile = 99.99;
  /// Weights have a scale for each output channel.
  bool per_channel = true;
  /// Biases make up for what rounding the weights does to each channel's mean.
  bool bias_correction = true;
  /// Every zero point is 0.
  bool symmetric = false;
  /// Every scale is a power of two. Implies `symmetric`.
  bool power_of_two = false;
  /// From the name of a source node or its result to 8, 16, or 32 for float. In a name, * stands for any text; where
  /// several match a layer, one without * comes first, and then the longest.
  std::map<std::string, int> layer_bits = {};
  /// Widens few other layers until every output reaches this on the samples: to 16 bits, or if need be to float.
  std::optional<double> target_snr_db = {};
  /// Float inputs whose samples are all whole numbers from 0 to 255 become u8. Refused if there is none.
  bool u8_inputs = false;
  /// 0 means one for each usable core.
  int threads = 0;
  /// Called now and then with what is being done, and how much of that, from 0 to 1. What it throws ends the work.
  std::function<void(std::string_view stage, double fraction)> progress = {};
};

struct QuantizeResult {
  /// Ready to compile, or to save as QDQ ONNX or as IR.
  Model model;
  /// Of `model` on CPU, against the float model on the samples.
  PrecisionReport report;
  /// The layers that were widened for the target.
  std::vector<std::string> widened = {};
  /// False if the target is out of reach. The model then has 16 bits throughout.
  bool reaches_target = true;
  /// How many models the search for it compiled.
  int trials = 0;
  /// Doubts about the samples, a line each.
  std::vector<std::string> warnings = {};
  /// The float inputs that `u8_inputs` would change.
  std::vector<std::string> byte_inputs = {};
};

/// Post-training quantisation of a float model. The memory that it takes does not grow with the number of samples.
QuantizeResult quantize(const Model& model, const Samples& calibration, const QuantizeOptions& options = {});

}  // namespace brink
