#include <gemmlowp/fixedpoint/fixedpoint.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "ops/quantized/tflite/fixed_point.h"
#include "ops/quantized/tflite/kernels.h"
#include "ops/reduction/softmax.h"

namespace brink::ops::tflite {
namespace {

using Row = std::span<int64_t>;

/// Calls `function` on each row along the last axis, less the zero point, to change it in place.
template <class Function>
Tensor map_rows(const Operands& n, Function function) {
  Tensor y = n.centred(0);
  const int64_t length = y.shape().back();
  for (int64_t first = 0; first < y.size(); first += length) function(y.values<int64_t>().subspan(first, length));
  return y;
}

Tensor softmax_of_8_bits(const Operands& n) {
  // Distances from the largest have 5 integer bits, and the sum of their exponentials has 12.
  using Distance = gemmlowp::FixedPoint<std::int32_t, 5>;
  using Fraction = gemmlowp::FixedPoint<std::int32_t, 0>;
  constexpr int kSumBits = 12;
  constexpr double kOne = 1 << Distance::kFractionalBits;
  const Multiplier to_distance = Multiplier::of(std::min<double>(n.scale(0) * kOne, INT32_MAX));
  const auto farthest = static_cast<int64_t>(std::ldexp(31 * kOne, -std::max(to_distance.exponent, 0)));
  const int result_bits = 8 * static_cast<int>(size_of(n.op.to));

  return map_rows(n, [&](Row row) {
    const int64_t largest = *std::max_element(row.begin(), row.end());
    int64_t sum = 0;
    for (int64_t& x : row) {
      const auto distance = Distance::FromRaw(static_cast<std::int32_t>(to_distance.times(x - largest)));
      x = largest - x > farthest ? 0 : gemmlowp::exp_on_negative_values(distance).raw();
      sum += rounding_shift(x, kSumBits);
    }
    // sum = (1 + excess) * 2^octaves
    const int width = std::bit_width(static_cast<std::uint64_t>(sum));
    const int octaves = width - (32 - kSumBits);
    const auto excess = static_cast<std::int32_t>((width > 32 ? sum >> (width - 32) : sum << (32 - width)) & INT32_MAX);
    const Fraction reciprocal = gemmlowp::one_over_one_plus_x_for_x_in_0_1(Fraction::FromRaw(excess));
    for (int64_t& x : row) {
      const std::int32_t share = (reciprocal * Fraction::FromRaw(static_cast<std::int32_t>(x))).raw();
      x = rounding_shift(share, octaves + 31 - result_bits) + static_cast<int64_t>(lowest_level(n.op.to));
    }
  });
}

Tensor softmax_of_16_bits(const Operands& n) {
  constexpr double kSteps = UINT16_MAX;
  static const InterpolatedTable exponential(10 / kSteps, INT16_MAX, 2 / kSteps, 0,
                                             std::function([](double x) { return std::exp(x); }));
  static const InterpolatedTable reciprocal_of_one_plus(1 / kSteps, INT16_MIN, 2 / kSteps, 0,
                                                        std::function([](double x) { return 1 / (1 + x); }));
  const Multiplier to_table = Multiplier::of(n.scale(0) / (10 / kSteps));
  return map_rows(n, [&](Row row) {
    const int64_t largest = *std::max_element(row.begin(), row.end());
    for (int64_t& x : row) x = exponential(to_table.times(x - largest) + INT16_MAX);
    const int64_t sum = std::accumulate(row.begin(), row.end(), int64_t{0});
    // The sum is brought into [1, 2), with 16 fractional bits.
    const int octaves = std::max<int>(std::bit_width(static_cast<std::uint64_t>(sum)) - 1, 1);
    const int64_t normalised = rounding_shift(sum << 16, octaves);
    const int64_t reciprocal = reciprocal_of_one_plus(normalised - (1 << 16) + INT16_MIN);
    for (int64_t& x : row) x = rounding_shift(x * reciprocal, octaves);
  });
}

/// The kernels assume that the result's levels span [0, 1).
bool gives_shares(const Operands& n) {
  const double levels = highest_level(n.op.to) + 1 - static_cast<double>(n.output_zero_point());
  const double first = n.has_16_bits() ? 0 : lowest_level(n.op.to);
  return static_cast<double>(n.output_zero_point()) == first && std::abs(levels * n.output_scale() - 1) < 0.01;
}

}  // namespace

Tensor softmax(const Operands& n) {
  const Softmax& op = *n.op.op.as<Softmax>();
  if (op.log || op.axis.in(n.in.rank(0)) + 1 != n.in.rank(0) || !gives_shares(n)) return {};
  return n.has_16_bits() ? softmax_of_16_bits(n) : softmax_of_8_bits(n);
}

Tensor unit_length(const Operands& n) {
  constexpr int kFractionBits = 7;
  if (n.has_16_bits() || n.output_scale() != 1.0F / (1 << kFractionBits)) return {};
  return map_rows(n, [&](Row row) {
    const int64_t squares = std::inner_product(row.begin(), row.end(), row.begin(), int64_t{0});
    const auto multiplier =
        Multiplier::of_reciprocal_sqrt(static_cast<std::int32_t>(std::min<int64_t>(squares, INT32_MAX)));
    for (int64_t& x : row) {
      const bool is_signed = n.op.to == ElementType::i8;
      x = is_signed ? multiplier.shifted(kFractionBits).times(x) : multiplier.times(x << kFractionBits);
      x += n.output_zero_point();
    }
  });
}

}  // namespace brink::ops::tflite
