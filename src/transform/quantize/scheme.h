#pragma once

#include "ops/quantized/quantization.h"

// Post-training quantisation: from a float graph and what its tensors held on some samples, to a QDQ graph.
namespace brink::quantizer {

/// How scales are chosen, whatever the widths.
struct Scheme {
  enum class Ranges : std::uint8_t { min_max, percentile, least_error };
  /// Which weights have a scale for each output channel.
  enum class PerChannel : std::uint8_t { none, depthwise, all };

  Ranges ranges = Ranges::least_error;
  double percentile = 99.99;
  /// Every zero point is 0.
  bool symmetric = false;
  bool power_of_two_activations = false;
  bool power_of_two_weights = false;
  PerChannel per_channel = PerChannel::all;
  /// Weights with one scale may lose their outliers, if that lessens their error.
  bool clips_weights = false;
  bool corrects_bias = true;
  /// The graph is for a device and not for a file: a layer reads a wider tensor as it is, and the integers take the
  /// names of the source's tensors.
  bool for_device = false;
};

/// An interval of reals.
struct Range {
  double low = 0;
  double high = 0;

  static Range everything();
  /// The part of it that lies in `bounds`, or else the nearest end of `bounds`.
  Range within(const Range& bounds) const;
};

/// How one activation is stored.
struct Format {
  ElementType type = ElementType::u8;
  float scale = 1;
  int64_t zero_point = 0;

  int bits() const { return static_cast<int>(8 * size_of(type)); }
  /// The reals that its lowest and highest levels stand for.
  Range range() const;
  ops::QuantizationPtr quantization() const { return ops::per_tensor(scale, zero_point); }
};

/// The finest format of 8 or 16 bits that covers `range`, and holds zero exactly.
Format format_for(const Range& range, int bits, const Scheme& scheme);
/// The least scale from `least` up that is a normal float, also when it is multiplied by another.
float usable_scale(double least, bool power_of_two);

}  // namespace brink::quantizer
