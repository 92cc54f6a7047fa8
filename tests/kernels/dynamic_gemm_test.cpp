#include "kernels/integer/dynamic_gemm.h"

#include <algorithm>
#include <cmath>

#include "support/tensors.h"

namespace brink::kernels {
namespace {

/// Unsigned bytes, each given as its distance from its zero point.
struct ByteCase {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  int input_zero;
  int weight_zero;
  std::function<int(int64_t row, int64_t k)> input;
  std::function<int(int64_t k, int64_t column)> weight;
};

std::vector<std::byte> levels_of(int64_t outer, int64_t inner, int zero,
                                 const std::function<int(int64_t, int64_t)>& at) {
  std::vector<std::byte> levels;
  for (int64_t i = 0; i < outer * inner; ++i)
    levels.push_back(static_cast<std::byte>(std::clamp(zero + at(i / inner, i % inner), 0, 255)));
  return levels;
}

::testing::AssertionResult has_exact_sums(const ByteCase& c) {
  const std::vector<std::byte> input = levels_of(c.rows, c.depth, c.input_zero, c.input);
  const std::vector<std::byte> weights = levels_of(c.depth, c.columns, c.weight_zero, c.weight);
  std::vector<float> expected;
  for (int64_t i = 0; i < c.rows * c.columns; ++i) {
    int sum = 0;
    for (int64_t k = 0; k < c.depth; ++k) {
      sum += (std::to_integer<int>(input[i / c.columns * c.depth + k]) - c.input_zero) *
             (std::to_integer<int>(weights[k * c.columns + i % c.columns]) - c.weight_zero);
    }
    expected.push_back(static_cast<float>(sum));
  }
  std::vector<std::int32_t> offsets;
  for (int64_t k = 0; k < c.depth; ++k) offsets.push_back(static_cast<std::int32_t>(k * c.columns));
  const std::byte weight_zero[] = {static_cast<std::byte>(c.weight_zero)};
  const std::int32_t one_run[] = {0};
  const float one[] = {1};
  for (const Isa isa : supported_isas()) {
    const ByteMatrix matrix{isa, c.depth, c.columns};
    Tensor packed(ElementType::u8, {matrix.packed_bytes()});
    Tensor scratch(ElementType::u8, {matrix.scratch_bytes(c.rows)});
    pack_bytes(matrix, {weights.data(), ElementType::u8, offsets, 1, weight_zero}, packed.data());
    std::vector<float> actual(expected.size(), NAN);
    dynamic_gemm({.input = {input.data(), c.depth},
                  .runs = one_run,
                  .zero_point = c.input_zero,
                  .matrix = matrix,
                  .weights = packed.data(),
                  .weight_scales = one,
                  .output = {actual.data(), c.columns},
                  .width = c.rows},
                 {0, c.rows}, {0, matrix.panels()}, scratch.data());
    if (actual != expected) return ::testing::AssertionFailure() << "on " << to_string(isa);
  }
  return ::testing::AssertionSuccess();
}

TEST(DynamicGemm, IsExactForAnySpreadAndOutliers) {
  for (int seed = 1; seed <= 300; ++seed) {
    testing::Random random(seed);
    const auto spread = [&](float outliers) {
      return [&random, outliers, most = random.pick({3, 20, 40, 64, 90, 255})](int64_t, int64_t) {
        return static_cast<int>(random.chance(outliers) ? random.integer(-255, 255) : random.integer(-most, most));
      };
    };
    const auto zero = [&] { return random.pick({0, 255, 128, static_cast<int>(random.integer(0, 255))}); };
    const int64_t rows = random.chance(0.03F) ? 200 : random.integer(1, 14);
    ASSERT_TRUE(has_exact_sums({rows, random.integer(1, 250), random.integer(1, rows == 1 ? 600 : 70), zero(), zero(),
                                spread(random.pick({0.0F, 0.01F, 0.05F})), spread(random.pick({0.0F, 0.001F}))}))
        << "seed " << seed;
  }
}

// Inputs and weights of one size and the same signs reach the bound by which runs of 16-bit sums are chosen.
TEST(DynamicGemm, IsExactOnBothSidesOfEveryBound) {
  for (const int weight : {16, 32, 64, 127, 128, 255}) {
    for (int input = 1; input <= 130; ++input) {
      for (const bool alternates : {false, true}) {
        const auto sign = [=](int64_t k) { return alternates && k % 2 == 1 ? -1 : 1; };
        ASSERT_TRUE(has_exact_sums({2, 128, 2, 128, weight > 128 ? 0 : 127,
                                    [=](int64_t row, int64_t k) { return (row == 0 ? input : -input) * sign(k); },
                                    [=](int64_t k, int64_t column) { return column == 0 ? weight * sign(k) : 0; }}))
            << input << " times " << weight;
      }
    }
  }
}

TEST(DynamicGemm, OnePairOfLargeInputsDoesNotSaturate) {
  for (int size = 60; size <= 70; ++size) {
    for (const int sign : {-1, 1}) {
      EXPECT_TRUE(has_exact_sums({2, 64, 1, 128, 250, [=](int64_t, int64_t k) { return k / 2 == 9 ? sign * size : 1; },
                                  [](int64_t, int64_t) { return 5; }}))
          << sign * size;
    }
  }
}

TEST(DynamicGemm, ExtremesIncludeZeroAndKeepNan) {
  for (const Isa isa : supported_isas()) {
    for (int64_t count = 1; count <= 70; ++count) {
      for (int64_t at = 0; at < count; ++at) {
        std::vector<float> values(count, 1);
        const auto with = [&](float value) {
          values[at] = value;
          return extremes(isa, values.data(), count);
        };
        ASSERT_TRUE(with(2).low == 0 && with(2).high == 2 && with(-3).low == -3);
        ASSERT_TRUE(std::isnan(with(NAN).low) && std::isnan(with(NAN).high));
      }
    }
  }
}

}  // namespace
}  // namespace brink::kernels
