#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "base/integers.h"

namespace brink::ops::tflite {

/// A real factor as fraction * 2^(exponent - 31).
struct Multiplier {
  std::int32_t fraction = 0;
  int exponent = 0;

  static Multiplier of(double factor);
  /// 1 / sqrt(x), by Newton's method.
  static Multiplier of_reciprocal_sqrt(std::int32_t x);

  /// In 32 bits, with two roundings: of the product with the fraction, and of the shift.
  int64_t times(int64_t x) const;
  /// For a sum of 64 bits, with one rounding and a fraction cut to 16 bits.
  int64_t times_wide(int64_t x) const;
  std::int16_t short_fraction() const;
  Multiplier shifted(int bits) const { return {fraction, exponent + bits}; }
};

/// x / 2^bits, with halves rounded away from zero.
int64_t rounding_shift(int64_t x, int bits);
int64_t saturate_to_16_bits(int64_t x);

/// A function of 16-bit integers, interpolated between 513 points that are moved to halve the error between them.
class InterpolatedTable {
 public:
  template <class Real>
  InterpolatedTable(Real input_scale, int64_t input_zero_point, Real output_scale, int64_t output_zero_point,
                    const std::function<Real(Real)>& function);

  int64_t operator()(int64_t x) const;
  /// Whether two neighbouring points are further apart than TFLite's 16-bit slope can say.
  bool overflows() const;

 private:
  static constexpr int kSteps = 512;

  std::array<std::int16_t, kSteps + 1> points_{};
};

}  // namespace brink::ops::tflite
