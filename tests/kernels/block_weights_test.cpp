#include "kernels/block_weights.h"

#include <cmath>

#include "kernels/pack.h"
#include "support/tensors.h"

namespace brink::kernels {
namespace {

/// A product of random sizes, encoding and layout.
struct BlockCase {
  explicit BlockCase(testing::Random& random)
      : matrix{.depth = random.chance(0.1F) ? random.integer(257, 600) : random.integer(1, 100),
               .columns = random.integer(1, 40),
               .rounds_input = random.chance(0.6F)},
        rows(random.chance(0.05F) ? 70 : random.integer(1, 16)),
        is_transposed(random.chance(0.5F)),
        is_signed(random.chance(0.5F)),
        activation(random.pick<Activation>({{}, {}, {Activation::Kind::clamp, 0, 6}, {Activation::Kind::neg}})) {
    matrix.block = std::min(matrix.depth, random.pick<int64_t>({16, 32, 32, 48, 128, 1000}));
    matrix.planes = matrix.rounds_input && random.chance(0.3F) ? 2 : 1;
    element_bits = matrix.planes > 1 || random.chance(0.3F) ? 8 : 4;
    const int64_t count = matrix.planes > 1 ? 256 : 16;
    const int64_t least = is_signed ? -count / 2 : 0;
    // The extremes, which would saturate a sum of 16 bits first.
    const bool is_extreme = random.chance(0.1F);
    for (int64_t i = 0; i < matrix.depth * matrix.columns; ++i)
      levels.push_back(static_cast<int>(is_extreme ? least + count - 1 : least + random.integer(0, count - 1)));
    for (int64_t i = 0; i < rows * matrix.depth; ++i) input.push_back(is_extreme ? -1 : random.real(-1, 1));
    for (int64_t i = 0; i < matrix.columns; ++i) bias.push_back(random.real(-1, 1));
    for (int64_t i = random.chance(0.5F) ? rows * matrix.columns : 0; i > 0; --i)
      residual.push_back(random.real(-1, 1));

    // Scales of 7 digits are bf16, and those of 10 are f16.
    const int64_t digits = random.pick({7, 10, 20});
    const int zero_kind = random.pick({0, 1, 1, 2});
    for (int64_t i = 0; i < blocks() * matrix.columns; ++i) {
      scales.push_back(std::ldexp(static_cast<float>(random.integer(-(1 << digits), 1 << digits)), -4 - digits));
      if (zero_kind > 0)
        zero_points.push_back(static_cast<float>(least + random.integer(0, count - 1)) + (zero_kind > 1 ? 0.3F : 0));
    }
  }

  int64_t blocks() const { return ceil_div(matrix.depth, matrix.block); }

  float weight(int64_t k, int64_t column) const {
    const int64_t at = k / matrix.block * matrix.columns + column;
    const int level = levels[is_transposed ? column * matrix.depth + k : k * matrix.columns + column];
    return (static_cast<float>(level) - (zero_points.empty() ? 0 : zero_points[at])) * scales[at];
  }

  /// A row as the product takes it. Inputs are moved off the ties of their rounding.
  std::vector<double> taken_row(int64_t row) {
    float* x = &input[row * matrix.depth];
    std::vector<double> taken(x, x + matrix.depth);
    for (int64_t first = 0; matrix.rounds_input && first < matrix.depth; first += matrix.block) {
      const int64_t end = std::min(matrix.depth, first + matrix.block);
      double step = 0;
      for (int64_t k = first; k < end; ++k) step = std::max(step, std::abs(taken[k]) / 127);
      for (int64_t k = first; step > 0 && k < end; ++k) {
        taken[k] = std::round(x[k] / step) * step;
        if (std::abs(x[k] - taken[k]) > 0.499 * step) x[k] = static_cast<float>(taken[k]);
      }
    }
    return taken;
  }

  std::vector<std::byte> packed_for(BlockMatrix& sizes) const {
    std::vector<std::byte> stored(ceil_div(std::ssize(levels) * element_bits, 8));
    for (size_t i = 0; i < levels.size(); ++i) {
      const auto byte = static_cast<std::byte>(levels[i]);
      stored[i * element_bits / 8] |= element_bits == 8 ? byte : (byte & std::byte{15}) << i % 2 * 4;
    }
    const int sign = !is_signed ? 0 : matrix.planes > 1 ? 128 : 8;
    const UnpackedBlockMatrix source{stored.data(),
                                     element_bits,
                                     sign,
                                     sign,
                                     is_transposed ? 1 : matrix.columns,
                                     is_transposed ? matrix.depth : 1,
                                     scales.data(),
                                     zero_points.empty() ? nullptr : zero_points.data(),
                                     matrix.columns,
                                     1,
                                     bias.data()};
    sizes = with_parameters_for(sizes, source);
    std::vector<std::byte> packed(sizes.strips() * sizes.strip_bytes(), std::byte{0xFF});
    pack_blocks(sizes, source, packed.data());
    return packed;
  }

  /// In parts, as threads would share it. One float more follows the result.
  std::vector<float> computed(const BlockMatrix& sizes, const std::vector<std::byte>& packed) const {
    std::vector<float> staged(rows * sizes.staged_floats(), NAN);
    std::vector<float> output(rows * matrix.columns + 1, 1e30F);
    const BlockGemm problem{staged.data(), packed.data(), output.data(), residual.empty() ? nullptr : residual.data(),
                            activation};
    const int64_t cut = rows / 2 / BlockMatrix::kMostTileRows * BlockMatrix::kMostTileRows;
    for (const Range some : {Range{cut, rows}, Range{0, cut}}) {
      stage_rows(sizes, input.data(), some, staged.data());
      for (const int part : {1, 0}) block_gemm(sizes, problem, some, Range{0, sizes.strips()}.part(part, 2));
    }
    return output;
  }

  static std::vector<float> last_decoded_column(const BlockMatrix& sizes, const std::vector<std::byte>& packed) {
    const Panels panels(sizes.isa, sizes.columns);
    std::vector<float> decoded(panels.packed_size(sizes.depth));
    decode_strips(sizes, packed.data(), {0, sizes.strips()}, decoded.data());
    std::vector<float> column(sizes.depth);
    unpack_column(panels, sizes.depth, decoded.data(), sizes.columns - 1, column.data());
    return column;
  }

  ::testing::AssertionResult agrees() {
    std::vector<float> weights;
    for (int64_t i = 0; i < matrix.columns * matrix.depth; ++i)
      weights.push_back(weight(i % matrix.depth, i / matrix.depth));
    std::vector<double> sums;
    std::vector<double> terms;
    for (int64_t row = 0; row < rows; ++row) {
      const std::vector<double> x = taken_row(row);
      for (int64_t column = 0; column < matrix.columns; ++column) {
        double sum = double{bias[column]} + (residual.empty() ? 0 : residual[sums.size()]);
        double size = 2;
        for (int64_t k = 0; k < matrix.depth; ++k) {
          const double term = x[k] * weights[column * matrix.depth + k];
          sum += term;
          size += std::abs(term);
        }
        terms.push_back(size);
        sums.push_back(activation.kind == Activation::Kind::neg     ? -sum
                       : activation.kind == Activation::Kind::clamp ? std::clamp(sum, 0.0, 6.0)
                                                                    : sum);
      }
    }
    for (const Isa isa : supported_isas()) {
      BlockMatrix sizes = matrix;
      sizes.isa = isa;
      const std::vector<std::byte> packed = packed_for(sizes);
      const std::vector<float> output = computed(sizes, packed);
      if (output.back() != 1e30F) return ::testing::AssertionFailure() << to_string(isa) << " writes past the end";
      for (size_t i = 0; i < sums.size(); ++i) {
        if (std::abs(output[i] - sums[i]) <= 2e-6 * terms[i]) continue;
        return ::testing::AssertionFailure() << to_string(isa) << " gives " << output[i] << " for " << sums[i];
      }
      std::vector<float> column(matrix.depth);
      unpack_column(sizes, packed.data(), matrix.columns - 1, column.data());
      if (matrix.planes == 1 && last_decoded_column(sizes, packed) != column)
        return ::testing::AssertionFailure() << to_string(isa) << " decodes other weights than it unpacks";
      for (int64_t k = 0; k < matrix.depth; ++k) {
        // A zero point between the levels is rounded once more.
        if (std::abs(column[k] - weight(k, matrix.columns - 1)) > 2e-6F)
          return ::testing::AssertionFailure() << to_string(isa) << " unpacks " << column[k] << " as term " << k;
      }
    }
    return ::testing::AssertionSuccess();
  }

  BlockMatrix matrix;
  int64_t rows;
  bool is_transposed;
  bool is_signed;
  Activation activation;
  int element_bits = 4;
  std::vector<int> levels;
  std::vector<float> scales;
  std::vector<float> zero_points;
  std::vector<float> input;
  std::vector<float> bias;
  std::vector<float> residual;
};

TEST(BlockWeights, RandomProductsAgreeWithTheirDefinition) {
  for (int seed = 0; seed < 300; ++seed) {
    testing::Random random(seed);
    BlockCase product(random);
    product.matrix.bypasses_caches = seed % 2 == 0;
    ASSERT_TRUE(product.agrees()) << "seed " << seed;
  }
}

TEST(BlockWeights, HugeAndZeroInputsStayFinite) {
  for (int seed = 0; seed < 20; ++seed) {
    testing::Random random(seed);
    BlockCase product(random);
    for (float& scale : product.scales) scale *= 0x1p-20F;
    for (float& x : product.input) x *= seed % 2 == 0 ? 3e38F : 0;
    ASSERT_TRUE(product.agrees()) << "seed " << seed;
  }
}

TEST(BlockWeights, AnInputThatIsNotFiniteSpoilsOnlyItsRow) {
  for (int seed = 0; seed < 40; ++seed) {
    testing::Random random(seed);
    BlockCase product(random);
    product.activation = {};
    product.input[random.integer(0, product.matrix.depth - 1)] = seed % 2 == 0 ? NAN : INFINITY;
    for (const Isa isa : supported_isas()) {
      BlockMatrix sizes = product.matrix;
      sizes.isa = isa;
      const std::vector<std::byte> packed = product.packed_for(sizes);
      const std::vector<float> output = product.computed(sizes, packed);
      for (int64_t i = 0; i < std::ssize(output); ++i)
        ASSERT_EQ(std::isfinite(output[i]), i >= sizes.columns) << to_string(isa) << ", seed " << seed;
    }
  }
}

}  // namespace
}  // namespace brink::kernels
