#include <algorithm>
#include <cmath>

#include "support/tensors.h"
#include "transform/quantize/histogram.h"

namespace brink::quantizer {
namespace {

/// Laplacian, as activations roughly are.
std::vector<float> long_tailed(size_t count, std::uint64_t seed) {
  testing::Random random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = std::log(random.real(1e-7F, 1)) * (random.chance(0.5F) ? 1 : -0.5F);
  return values;
}

double squared_error(std::span<const float> values, const Format& format) {
  const Range range = format.range();
  double total = 0;
  for (const double value : values) {
    total +=
        std::pow(std::clamp(std::nearbyint(value / format.scale) * format.scale, range.low, range.high) - value, 2);
  }
  return total;
}

TEST(Ranges, AFormatCoversItsRangeAndHoldsZero) {
  testing::Random random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const double size = std::exp(random.real(-20, 20));
    const Range wanted{random.chance(0.3F) ? 0 : random.real(-1, 0) * size, random.real(0.01F, 1) * size};
    const bool power_of_two = random.chance(0.3F);
    const Format format =
        format_for(wanted, random.pick({8, 16}),
                   {.symmetric = power_of_two || random.chance(0.5F), .power_of_two_activations = power_of_two});
    const Range covered = format.range();
    EXPECT_LE(covered.low, wanted.low + format.scale * 0.51);
    EXPECT_GE(covered.high, wanted.high - format.scale * 0.51);
    EXPECT_TRUE(covered.low <= 0 && covered.high >= 0);
    int exponent = 0;
    EXPECT_TRUE(!power_of_two || std::frexp(format.scale, &exponent) == 0.5F);
  }
}

TEST(Ranges, PercentilesAgreeWithSortingThoughALateOutlierMovesTheBins) {
  std::vector<float> values = long_tailed(100'000, 2);
  values.back() = 1e5F;
  Histogram histogram;
  for (size_t first = 0; first < values.size(); first += 1000) histogram.add(std::span(values).subspan(first, 1000));
  std::sort(values.begin(), values.end());
  const Range range = histogram.percentile(99.9);
  EXPECT_NEAR(range.low, values[100], -0.01 * values[100]);
  EXPECT_NEAR(range.high, values[99'899], 0.01 * values[99'899]);
  EXPECT_EQ(histogram.extremes().high, 1e5);
  EXPECT_EQ(histogram.percentile(100).low, values.front());
}

TEST(Ranges, TheLeastErrorIsNearThatOfATrialOfAllRanges) {
  const std::vector<float> values = long_tailed(100'000, 3);
  Histogram histogram;
  histogram.add(values);
  const auto format_of = [](const Range& range) { return format_for(range, 8, {}); };
  const Range all = histogram.extremes();
  double least = HUGE_VAL;
  for (const double low : {0.6, 0.7, 0.8, 0.9, 1.0}) {
    for (const double high : {0.6, 0.7, 0.8, 0.9, 1.0}) {
      least = std::min(least, squared_error(values, format_of({all.low * low, all.high * high})));
    }
  }
  ASSERT_LT(least, 0.9 * squared_error(values, format_of(all)));
  EXPECT_LT(squared_error(values, format_of(histogram.least_error(format_of))), 1.05 * least);
}

TEST(Ranges, ValuesThatAreNotFiniteAreNoticed) {
  for (const float bad : {NAN, -NAN, HUGE_VALF, -HUGE_VALF}) {
    Histogram histogram;
    histogram.add(std::array{1.0F, -2.0F});
    ASSERT_TRUE(histogram.is_finite());
    histogram.add(std::array{1.0F, bad});
    EXPECT_FALSE(histogram.is_finite());
  }
}

}  // namespace
}  // namespace brink::quantizer
