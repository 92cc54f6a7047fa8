#include "kernels/narrow_weights.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "support/tensors.h"

namespace brink::kernels {
namespace {

using testing::Random;

/// What a code stands for, by the definitions of the formats.
double value_of(Narrow type, unsigned code) {
  if (type == Narrow::u8) return code;
  if (type == Narrow::i8) return static_cast<std::int8_t>(code);
  if (type == Narrow::bf16) return std::bit_cast<float>(code << 16);
  const int exponent = static_cast<int>(code >> 10 & 31);
  const double fraction = (code & 1023) / 1024.0;
  const double size = exponent == 31 ? (fraction == 0 ? HUGE_VAL : NAN)
                                     : std::ldexp(fraction + (exponent > 0 ? 1 : 0), std::max(exponent, 1) - 15);
  return (code & 0x8000) != 0 ? -size : size;
}

bool is_same(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

std::vector<float> random_floats(Random& random, int64_t count, float low, float high) {
  std::vector<float> values(count);
  for (float& value : values) value = random.real(low, high);
  return values;
}

/// A product of random sizes, encoding and layout.
struct NarrowCase {
  explicit NarrowCase(Random& random)
      : matrix{.type = random.pick({Narrow::f16, Narrow::bf16, Narrow::i8, Narrow::u8}),
               .depth = random.chance(0.1F) ? random.integer(385, 800) : random.integer(0, 70),
               .columns = random.integer(1, 90)},
        rows(random.chance(0.05F) && matrix.depth < 70 ? 130 : random.integer(1, 9)),
        is_transposed(random.chance(0.5F)),
        input_step(random.pick({1, 1, 1, 2})),
        codes(matrix.depth * matrix.columns),
        input(random_floats(random, rows * matrix.depth * input_step, -1, 1)),
        bias(random_floats(random, matrix.columns, -1, 1)),
        residual(random_floats(random, random.chance(0.5F) ? rows * matrix.columns : 0, -1, 1)),
        activation(random.pick<Activation>({{}, {}, {Activation::Kind::clamp, 0, 6}, {Activation::Kind::neg}})) {
    // Floats are kept under 2, and may be denormal.
    for (auto& code : codes) code = random.integer(0, 0xFFFF) & (is_scaled(matrix.type) ? 0xFF : 0xBFFF);
    if (!is_scaled(matrix.type)) return;
    matrix.block = random.pick<int64_t>({0, 0, 1, 7, 32});
    matrix.has_zero_points = random.chance(0.5F);
    scale_columns = random.chance(0.8F) ? matrix.columns : 1;
    scales = random_floats(random, ceil_div(matrix.depth, matrix.block_rows()) * scale_columns, -0.01F, 0.02F);
    const int64_t middle = matrix.type == Narrow::u8 ? 128 : 0;
    zero_points.resize(scales.size());
    for (float& zero : zero_points)
      zero = static_cast<float>(middle + (matrix.has_zero_points ? random.integer(-128, 127) : 0));
  }

  double weight(int64_t k, int64_t column) const {
    const double value =
        value_of(matrix.type, codes[is_transposed ? column * matrix.depth + k : k * matrix.columns + column]);
    if (!is_scaled(matrix.type)) return value;
    const int64_t at = k / matrix.block_rows() * scale_columns + column % scale_columns;
    return (value - zero_points[at]) * scales[at];
  }

  /// In two parts, as threads would share it.
  std::vector<float> computed(Isa isa) const {
    NarrowMatrix sizes = matrix;
    sizes.isa = isa;
    std::vector<std::byte> stored(codes.size() * bytes_of(matrix.type));
    for (size_t i = 0; i < codes.size(); ++i)
      std::memcpy(&stored[i * bytes_of(matrix.type)], &codes[i], bytes_of(matrix.type));
    std::vector<std::int32_t> weight_offsets(matrix.depth);
    std::vector<std::int32_t> input_offsets(matrix.depth);
    for (int k = 0; k < matrix.depth; ++k) {
      weight_offsets[k] = k * static_cast<int>(is_transposed ? 1 : matrix.columns);
      input_offsets[k] = k * input_step;
    }
    std::vector<float> packed(sizes.packed_size(), NAN);
    pack_narrow(sizes,
                {stored.data(), weight_offsets, is_transposed ? matrix.depth : 1, bias.data(), scales.data(),
                 zero_points.data(), scale_columns, scale_columns > 1 ? 1 : 0},
                packed.data());

    std::vector<float> output(rows * matrix.columns, 1e30F);
    const Gemm problem{.input = {input.data(), matrix.depth * input_step},
                       .offsets = input_offsets.data(),
                       .depth = matrix.depth,
                       .run = longest_run(input_offsets),
                       .weights = packed.data(),
                       .columns = matrix.columns,
                       .output = {output.data(), matrix.columns},
                       .residual = {residual.empty() ? nullptr : residual.data(), matrix.columns},
                       .width = rows,
                       .activation = activation};
    const Range panels{0, Panels(isa, matrix.columns).count()};
    for (const int part : {1, 0}) narrow_gemm(sizes, problem, {0, rows}, panels.part(part, 2));
    return output;
  }

  /// Each error is small beside the terms of its own sum, and results are NaN or infinite exactly where the sum is.
  ::testing::AssertionResult agrees() const {
    std::vector<double> sums(rows * matrix.columns);
    std::vector<double> terms(sums.size());
    for (int64_t column = 0; column < matrix.columns; ++column) {
      std::vector<double> weights(matrix.depth);
      for (int64_t k = 0; k < matrix.depth; ++k) weights[k] = weight(k, column);
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t at = row * matrix.columns + column;
        double sum = double{bias[column]} + (residual.empty() ? 0 : residual[at]);
        terms[at] = 2;
        for (int64_t k = 0; k < matrix.depth; ++k) {
          const double term = input[(row * matrix.depth + k) * input_step] * weights[k];
          sum += term;
          terms[at] += std::abs(term);
        }
        sums[at] = activation.kind == Activation::Kind::neg     ? -sum
                   : activation.kind == Activation::Kind::clamp ? std::clamp(sum, 0.0, 6.0)
                                                                : sum;
      }
    }
    for (const Isa isa : supported_isas()) {
      const std::vector<float> output = computed(isa);
      for (size_t i = 0; i < sums.size(); ++i) {
        const bool is_finite = std::isfinite(terms[i]);
        if (is_finite ? std::abs(output[i] - sums[i]) <= 1e-6 * terms[i] : is_same(output[i], sums[i])) continue;
        return ::testing::AssertionFailure()
               << to_string(isa) << ": " << output[i] << " for " << sums[i] << " at " << i;
      }
    }
    return ::testing::AssertionSuccess();
  }

  NarrowMatrix matrix;
  int64_t rows;
  bool is_transposed;
  int input_step;
  std::vector<std::uint16_t> codes;
  std::vector<float> input;
  std::vector<float> bias;
  std::vector<float> residual;
  Activation activation;
  int64_t scale_columns = 1;
  std::vector<float> scales;
  std::vector<float> zero_points;
};

TEST(NarrowWeights, ProductsAgreeWithDirectSums) {
  for (int seed = 1; seed <= 400; ++seed) {
    Random random(seed);
    ASSERT_TRUE(NarrowCase(random).agrees()) << "seed " << seed;
  }
}

TEST(NarrowWeights, ProductsAreFiniteWhereDirectSumsAre) {
  for (int seed = 1; seed <= 150; ++seed) {
    Random random(seed);
    NarrowCase trial(random);
    if (trial.codes.empty()) continue;
    // 1e37 times a bare integer overflows, and times the scaled one does not.
    trial.input[random.integer(0, std::ssize(trial.input) - 1)] = random.pick({INFINITY, NAN, 1e37F, 1e37F});
    std::uint16_t& code = trial.codes[random.integer(0, std::ssize(trial.codes) - 1)];
    if (trial.matrix.type == Narrow::f16) code = random.pick<std::uint16_t>({0x7C00, 0xFC00, 0x7E00});
    if (trial.matrix.type == Narrow::bf16) code = random.pick<std::uint16_t>({0x7F80, 0xFF80, 0x7FC0});
    ASSERT_TRUE(trial.agrees()) << "seed " << seed;
  }
}

TEST(NarrowWeights, EveryFloatOf16BitsDecodesExactly) {
  std::vector<std::uint16_t> codes(1 << 16);
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = i;
  std::vector<float> output(codes.size());
  for (const Isa isa : supported_isas()) {
    for (const Narrow type : {Narrow::f16, Narrow::bf16}) {
      decode_run(isa, {type, reinterpret_cast<const std::byte*>(codes.data()), std::ssize(codes)}, output.data());
      const auto is_right = [&](unsigned code) { return is_same(output[code], value_of(type, code)); };
      EXPECT_TRUE(std::all_of(codes.begin(), codes.end(), is_right)) << to_string(isa);
    }
  }
}

TEST(NarrowWeights, RunsOfBytesDecodeExactly) {
  Random random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<std::byte> codes(random.integer(1, 50));
    for (std::byte& code : codes) code = static_cast<std::byte>(random.integer(0, 255));
    const bool has_own_scales = random.chance(0.5F);
    const std::vector<float> scales = random_floats(random, has_own_scales ? std::ssize(codes) : 1, -1, 1);
    std::vector<float> zeros(scales.size());
    const bool has_zeros = random.chance(0.5F);
    for (float& zero : zeros) zero = has_zeros ? static_cast<float>(random.integer(0, 127)) : 0;
    const NarrowRun run{random.pick({Narrow::i8, Narrow::u8}), codes.data(),  std::ssize(codes), scales.data(),
                        has_zeros ? zeros.data() : nullptr,    has_own_scales};

    std::vector<float> expected(codes.size() + 1, 7);
    for (size_t i = 0; i < codes.size(); ++i) {
      const double level = value_of(run.type, static_cast<unsigned>(codes[i])) - zeros[i % zeros.size()];
      expected[i] = static_cast<float>(level * scales[i % scales.size()]);
    }
    for (const Isa isa : supported_isas()) {
      std::vector<float> output(expected.size(), 7);
      decode_run(isa, run, output.data());
      ASSERT_EQ(output, expected) << to_string(isa);
    }
  }
}

}  // namespace
}  // namespace brink::kernels
