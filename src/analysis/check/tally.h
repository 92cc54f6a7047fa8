#pragma once

#include "analysis/check/stored.h"
#include "brink/check.h"

namespace brink::checking {

/// Sums over pairs of elements, an actual and an expected one.
struct Tally {
  int64_t elements = 0;
  // Over the pairs that are both finite.
  double max_abs = 0;
  double peak = 0;
  double signal = 0;
  double noise = 0;
  /// Pairs that differ in a NaN or an infinity.
  int64_t not_finite = 0;
  /// Those of them where the expected number is finite, but beyond the range of the actual type.
  int64_t overflowed = 0;
  int64_t saturated = 0;
  /// The part of `noise` that saturated elements make.
  double saturation_noise = 0;
  ValueCensus actual = {};
  ValueCensus expected = {};
  /// The actual and the expected shape, if they have differed.
  std::optional<std::pair<Ints, Ints>> shapes = {};

  static Tally of(const Stored& shown, const Stored& expected);
  void add(const Tally& other);
  Deviation deviation() const;
};

}  // namespace brink::checking
