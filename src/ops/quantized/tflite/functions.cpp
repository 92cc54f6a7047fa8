#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/core/elements.h"
#include "ops/elementwise/unary.h"
#include "ops/quantized/tflite/arithmetic.h"
#include "ops/quantized/tflite/fixed_point.h"
#include "ops/quantized/tflite/kernels.h"

namespace brink::ops::tflite {
namespace {

/// `function` takes and gives levels less their zero points.
template <class Function>
Tensor map_levels(const Operands& n, Function function) {
  Tensor y = n.centred(0);
  for (int64_t& x : y.values<int64_t>()) x = function(x) + n.output_zero_point();
  return y;
}

/// Beyond every 16-bit level, and well inside int64_t.
constexpr float kFar = 1e9F;

int64_t rounded_steps(float steps) { return std::isnan(steps) ? 0 : std::llround(std::clamp(steps, -kFar, kFar)); }

/// For the functions that TFLite keeps in a table of floats' results.
Tensor through_table(const Operands& n, const std::function<float(float)>& function) {
  if (n.has_16_bits()) {
    const InterpolatedTable table(n.scale(0), n.zero_point(0), n.output_scale(), n.output_zero_point(), function);
    // Points that are 8 or more apart miss all that these functions do.
    if (n.scale(0) >= 0x1p-4F || table.overflows()) return {};
    return map_levels(n, [&](int64_t x) { return table(x + n.zero_point(0)) - n.output_zero_point(); });
  }
  const float steps_per_unit = 1 / n.output_scale();
  return map_levels(
      n, [&](int64_t x) { return rounded_steps(function(n.scale(0) * static_cast<float>(x)) * steps_per_unit); });
}

float real_end(const Operands& n, double level) {
  return static_cast<float>(level - static_cast<double>(n.output_zero_point())) * n.output_scale();
}

/// 65536 * sigmoid(point / 24), raised by half of what a straight line to the next point falls short by.
int64_t sigmoid_point(int64_t point) {
  if (point == UINT8_MAX) return UINT16_MAX;
  const auto exact = [&](double offset) { return 65536 / (1 + std::exp(-(static_cast<double>(point) + offset) / 24)); };
  return std::llround(exact(0) + (exact(0.5) - (exact(0) + exact(1)) / 2) / 2);
}

/// Both come from one table of the sigmoid, since tanh(x) = 2 * sigmoid(2 * x) - 1. The result has 15 fractional bits.
Tensor sigmoid_or_tanh_in_16_bits(const Operands& n, bool is_tanh) {
  // TFLite refuses any other scale for the result.
  if (std::abs(std::log2(n.output_scale()) + 15) >= 1e-3 || n.output_zero_point() != 0) return {};
  // The input is brought to steps of 1 / (3 * 4096), by a factor of 15 bits.
  const double exact_factor = n.scale(0) * 4096.0 * 3;
  int shift = 0;
  while (std::ldexp(exact_factor, shift) <= INT16_MAX / 2.0 && shift <= 30) ++shift;
  auto factor = static_cast<int64_t>(std::min<double>(std::ldexp(exact_factor, shift), kFar));
  // Scales close to the powers of two that the kernel was first written for count as those.
  const double octaves = std::log2(n.scale(0) * 4096.0);
  if (std::abs(octaves) < 1e-3 || (is_tanh && std::abs(octaves - 1) < 1e-3)) {
    factor = octaves < 0.5 ? 3 : 6;
    shift = 0;
  }

  const int bits = is_tanh ? 8 : 9;
  return map_levels(n, [&](int64_t x) {
    const int64_t steps = (x * factor + ((int64_t{1} << shift) >> 1)) >> shift;
    const int64_t point = std::abs(steps) >> bits;
    int64_t above = is_tanh ? UINT16_MAX << 8 : INT16_MAX << 10;
    if (point < UINT8_MAX) {
      const int64_t base = sigmoid_point(point);
      above = (base << bits) + (std::abs(steps) - (point << bits)) * (sigmoid_point(point + 1) - base);
    }
    const int64_t one = int64_t{1} << (16 + bits);
    const int64_t sigmoid = steps >= 0 ? above : one - above - 1;
    return is_tanh ? (sigmoid - one / 2 + (1 << 7)) >> 8 : (sigmoid + (1 << 9)) >> 10;
  });
}

/// In 16-bit fixed point: x, times a gate that rises from 0 at -3 to 1 at 3.
Tensor hard_swish_in_8_bits(const Operands& n) {
  constexpr int kSpareBits = 7;
  const float fine_scale = n.scale(0) / (1 << kSpareBits);
  const Multiplier to_output = Multiplier::of(fine_scale / n.output_scale());
  const Multiplier to_gate = Multiplier::of(fine_scale / (3.0F / 32768));
  if (to_output.exponent > 0) return {};
  const auto times_fraction = [](int64_t x, const Multiplier& by) {
    return (x * by.short_fraction() + (1 << 14)) >> 15;
  };
  return map_levels(n, [&](int64_t x) {
    const int64_t fine = x << kSpareBits;
    // The last doubling comes after the fraction, so that only a value that is really out of range saturates.
    int64_t gate = times_fraction(saturate_to_16_bits(fine << std::max(to_gate.exponent - 1, 0)), to_gate);
    gate = to_gate.exponent > 0 ? saturate_to_16_bits(2 * gate) : rounding_shift(gate, -to_gate.exponent);
    gate = (gate + (1 << 15)) >> 1;
    return rounding_shift(gate * times_fraction(fine, to_output) / (1 << 15), -to_output.exponent);
  });
}

Tensor clip_levels(const Operands& n, float low, float high) {
  const Multiplier multiplier = Multiplier::of(n.scale(0) / n.output_scale());
  const int64_t lowest = rounded_steps(low / n.output_scale());
  const int64_t highest = rounded_steps(high / n.output_scale());
  return map_levels(n, [&](int64_t x) { return std::min(std::max(multiplier.times(x), lowest), highest); });
}

float gelu_by_tanh(float x) {
  constexpr auto kSlope = static_cast<float>(std::numbers::inv_sqrtpi * std::numbers::sqrt2);
  return 0.5F * x * (1 + std::tanh(kSlope * (x + 0.044715F * x * x * x)));
}

}  // namespace

Tensor requantize(const Operands& n) {
  if (n.op.input(0) != nullptr) {
    const Multiplier multiplier = Multiplier::of(double{n.scale(0)} / n.output_scale());
    return map_levels(n, [&](int64_t x) { return multiplier.times(x); });
  }
  Tensor y(ElementType::f64, n.in[0].shape());
  map_elements<double>(n.in[0], y, [&](double x) { return level_of_bound(static_cast<float>(x), *n.op.output); });
  return y;
}

Tensor activate(const Operands& n) {
  using enum Unary::Function;
  const Unary& unary = *n.op.op.as<Unary>();
  const Multiplier same = Multiplier::of(n.scale(0) / n.output_scale());
  switch (unary.function) {
    case relu:
      return clip_levels(n, 0, HUGE_VALF);
    case clip:
      return clip_levels(n, unary.alpha, unary.beta);
    case abs:
      return map_levels(n, [&](int64_t x) { return same.times(std::abs(x)); });
    case leaky_relu: {
      const Multiplier leak = Multiplier::of(n.scale(0) * unary.alpha / n.output_scale());
      return map_levels(n, [&](int64_t x) { return (x >= 0 ? same : leak).times(x); });
    }
    case hard_swish:
      return n.has_16_bits() ? Tensor() : hard_swish_in_8_bits(n);
    case sigmoid:
      return n.has_16_bits() ? sigmoid_or_tanh_in_16_bits(n, false)
                             : through_table(n, [](float x) { return 1 / (1 + std::exp(-x)); });
    case tanh:
      return n.has_16_bits() ? sigmoid_or_tanh_in_16_bits(n, true)
                             : through_table(n, [](float x) { return std::tanh(x); });
    case exp:
      return through_table(n, [](float x) { return std::exp(x); });
    case log:
      return through_table(n, [&](float x) { return x > 0 ? std::log(x) : real_end(n, lowest_level(n.op.to)); });
    case elu:
      return through_table(n, [](float x) { return x < 0 ? std::expm1(x) : x; });
    case gelu:
      return through_table(n, [](float x) { return 0.5F * x * std::erfc(x * (-std::numbers::sqrt2_v<float> / 2)); });
    case gelu_tanh:
      return through_table(n, gelu_by_tanh);
    default:
      return {};
  }
}

Tensor reciprocal_sqrt(const Operands& n) {
  if (n.has_16_bits()) {
    return through_table(n, [&](float x) { return x > 0 ? 1 / std::sqrt(x) : real_end(n, INT16_MAX); });
  }
  constexpr int kSpareBits = 20;
  const Multiplier to_output = Multiplier::of(1.0 / (std::sqrt(n.scale(0)) * n.output_scale())).shifted(-kSpareBits);
  return map_levels(n, [&](int64_t x) {
    if (x <= 0) return static_cast<int64_t>(kFar);
    return to_output.times(Multiplier::of_reciprocal_sqrt(static_cast<std::int32_t>(x)).shifted(kSpareBits).times(1));
  });
}

}  // namespace brink::ops::tflite
