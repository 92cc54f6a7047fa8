#pragma once

#include <array>
#include <functional>

#include "transform/quantize/scheme.h"

namespace brink::quantizer {

/// The values of one tensor over any number of samples, in fixed memory and one pass. The bins widen with the
/// magnitude, as floats do, so one far outlier costs the rest no resolution.
class Histogram {
 public:
  /// One that has only what is given, and no bins.
  static Histogram summary(const Range& extremes, bool holds_only_whole_numbers, bool is_finite);

  /// If one is NaN or infinite, none is counted and is_finite() turns false.
  void add(std::span<const float> values);

  bool is_finite() const { return is_finite_; }
  bool holds_only_whole_numbers() const { return is_whole_; }
  /// From the least to the greatest, with zero.
  Range extremes() const { return extremes_; }
  /// Leaves out at most 100 - `percent` per cent of the values at each end.
  Range percentile(double percent) const;
  /// The range whose format has the least squared error from rounding and clipping together.
  Range least_error(const std::function<Format(const Range&)>& format_of) const;

 private:
  struct Bin {
    double value;
    double count;
  };
  /// A bin is the exponent of a float and 7 bits more. 24 octaves are kept; the first bin has all that is smaller.
  static constexpr int kDroppedBits = 16;
  static constexpr int kBins = 24 * 128;

  void widen_to_cover(float magnitude);
  /// Those of one sign that are not empty, the outermost first, less the bin of zero.
  std::vector<Bin> bins(bool negative) const;

  /// For positive values, then negative ones.
  std::array<std::vector<int64_t>, 2> counts_ = {std::vector<int64_t>(kBins), std::vector<int64_t>(kBins)};
  int first_key_ = 0;
  int64_t total_ = 0;
  Range extremes_;
  bool is_finite_ = true;
  bool is_whole_ = true;
};

}  // namespace brink::quantizer
