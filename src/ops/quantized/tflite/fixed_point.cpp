#include "ops/quantized/tflite/fixed_point.h"

#include <gemmlowp/fixedpoint/fixedpoint.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace brink::ops::tflite {

Multiplier Multiplier::of(double factor) {
  constexpr int64_t kOne = int64_t{1} << 31;
  if (!std::isfinite(factor)) return {INT32_MAX, 30};
  int exponent = 0;
  int64_t fraction = std::llround(std::frexp(factor, &exponent) * kOne);
  if (fraction == kOne) {
    fraction /= 2;
    ++exponent;
  }
  return exponent < -31 ? Multiplier{} : Multiplier{static_cast<std::int32_t>(fraction), std::min(exponent, 30)};
}

Multiplier Multiplier::of_reciprocal_sqrt(std::int32_t x) {
  using Q3 = gemmlowp::FixedPoint<std::int32_t, 3>;
  using Q0 = gemmlowp::FixedPoint<std::int32_t, 0>;
  constexpr int kIterations = 5;
  if (x <= 1) return {INT32_MAX, 0};
  // Powers of 4 bring x into [2^27, 2^29), and each halves or doubles the result.
  const int pairs = (std::countl_zero(static_cast<std::uint32_t>(x)) - 1) / 2 - 1;
  const std::int32_t normalised = pairs < 0 ? x >> (-2 * pairs) : x << (2 * pairs);
  const Q3 half_x = gemmlowp::SaturatingRoundingMultiplyByPOT<-1>(Q3::FromRaw(normalised >> 1));
  Q3 root = Q3::One();
  for (int i = 0; i < kIterations; ++i) {
    const Q3 cube = gemmlowp::Rescale<3>(root * root * root);
    root = gemmlowp::Rescale<3>(Q3::FromDouble(1.5) * root - half_x * cube);
  }
  const std::int32_t fraction = (root * Q0::FromDouble(std::numbers::sqrt2 / 2)).raw();
  const int exponent = pairs - 11;
  return exponent > 0 ? Multiplier{fraction << exponent, 0} : Multiplier{fraction, exponent};
}

int64_t Multiplier::times(int64_t x) const {
  // TFLite overflows here on a result that is far beyond every level.
  const auto saturated = [](int64_t value) { return std::clamp<int64_t>(value, INT32_MIN, INT32_MAX); };
  const auto raised = static_cast<std::int32_t>(saturated(saturated(x) << std::clamp(exponent, 0, 31)));
  return rounding_shift(gemmlowp::SaturatingRoundingDoublingHighMul(raised, fraction), std::max(-exponent, 0));
}

int64_t Multiplier::times_wide(int64_t x) const {
  constexpr int64_t kLargest = int64_t{1} << 47;
  const int bits = 15 - exponent;
  if (bits < 1) return times(x);
  return (std::clamp(x, -kLargest, kLargest) * short_fraction() + (int64_t{1} << (bits - 1))) >> bits;
}

std::int16_t Multiplier::short_fraction() const {
  return static_cast<std::int16_t>(saturate_to_16_bits((int64_t{fraction} + (1 << 15)) >> 16));
}

int64_t rounding_shift(int64_t x, int bits) {
  if (bits <= 0) return x;
  bits = std::min(bits, 62);
  const int64_t magnitude = (std::abs(x) + (int64_t{1} << (bits - 1))) >> bits;
  return x < 0 ? -magnitude : magnitude;
}

int64_t saturate_to_16_bits(int64_t x) { return std::clamp<int64_t>(x, INT16_MIN, INT16_MAX); }

template <class Real>
InterpolatedTable::InterpolatedTable(Real input_scale, int64_t input_zero_point, Real output_scale,
                                     int64_t output_zero_point, const std::function<Real(Real)>& function) {
  const auto real = [](Real scale, int64_t steps) { return scale * static_cast<Real>(steps); };
  const Real first = real(input_scale, INT16_MIN - input_zero_point);
  const Real last = real(input_scale, INT16_MAX - input_zero_point);
  const Real step = (last - first) / kSteps;
  const Real levels_per_unit = Real{1 << 16} / (real(output_scale, INT16_MAX - output_zero_point) -
                                                real(output_scale, INT16_MIN - output_zero_point));
  const auto at = [&](int point) { return first + real(step, point); };
  const auto level_at = [&](Real x) { return function(x) * levels_per_unit; };
  const auto stored = [](Real level) {
    return static_cast<std::int16_t>(std::isnan(level) ? 0 : std::clamp<Real>(level, INT16_MIN, INT16_MAX));
  };
  for (int i = 0; i < kSteps; ++i) {
    const Real level = std::round(level_at(at(i)));
    const Real error = std::round((level_at(at(i + 1)) + level) / 2) - std::round(level_at(at(i) + step / 2));
    points_[i] = stored(std::isfinite(error) ? level - std::round(error / 2) : level);
  }
  points_.back() = stored(std::round(level_at(last)));
}

template InterpolatedTable::InterpolatedTable(float, int64_t, float, int64_t, const std::function<float(float)>&);
template InterpolatedTable::InterpolatedTable(double, int64_t, double, int64_t, const std::function<double(double)>&);

bool InterpolatedTable::overflows() const {
  const auto is_steep = [](int from, int to) { return saturate_to_16_bits(to - from) != to - from; };
  return std::adjacent_find(points_.begin(), points_.end(), is_steep) != points_.end();
}

int64_t InterpolatedTable::operator()(int64_t x) const {
  constexpr int kBitsPerStep = 7;
  const int64_t position = saturate_to_16_bits(x) - INT16_MIN;
  const int64_t point = position >> kBitsPerStep;
  const auto slope = static_cast<std::int16_t>(points_[point + 1] - points_[point]);
  const int64_t rise = slope * (position - (point << kBitsPerStep));
  return static_cast<std::int16_t>(points_[point] + ((rise + (1 << (kBitsPerStep - 1))) >> kBitsPerStep));
}

}  // namespace brink::ops::tflite
