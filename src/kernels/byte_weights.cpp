#include "kernels/byte_weights.h"

#include <cmath>

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/byte_weights.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

constexpr int kVectors = 4;
constexpr int64_t kWidth = kVectors * kLanes;

HWY_INLINE void add_term(float factor, const std::int8_t* row, Vec (&sums)[kVectors]) {
  const hn::Rebind<std::int8_t, Tag> bytes;
  const hn::RebindToSigned<Tag> integers;
  BRINK_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Vec weights = hn::ConvertTo(Tag(), hn::PromoteTo(integers, hn::LoadU(bytes, row + v * kLanes)));
    sums[v] = fma(splat(factor), weights, sums[v]);
  }
}

void multiply(const ByteMatrix& matrix, const float* input, const float* packed, const float* residual, float* output,
              Range blocks) {
  const int64_t depth = matrix.depth;
  for (int64_t index = blocks.begin; index < blocks.end; ++index) {
    const float* block = packed + index * matrix.block_floats();
    const auto* rows = reinterpret_cast<const std::int8_t*>(block + 2 * kWidth);
    Vec even[kVectors] = {zero(), zero(), zero(), zero()};
    Vec odd[kVectors] = {zero(), zero(), zero(), zero()};
    for (int64_t k = 0; k + 1 < depth; k += 2) {
      add_term(input[k], rows + k * kWidth, even);
      add_term(input[k + 1], rows + (k + 1) * kWidth, odd);
    }
    if (depth % 2 != 0) add_term(input[depth - 1], rows + (depth - 1) * kWidth, even);
    BRINK_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int64_t column = index * kWidth + v * kLanes;
      const int64_t count = matrix.columns - column;
      if (count <= 0) break;
      const Vec sum = fma(even[v] + odd[v], load(block + v * kLanes), load(block + kWidth + v * kLanes));
      store(residual != nullptr ? sum + load(residual + column, count) : sum, output + column, count);
    }
  }
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {
namespace {

/// The nearest whole number to a small one, without a call of the C library.
float whole(float value) { return (value + 0x1.8p23F) - 0x1.8p23F; }

std::optional<float> common_step(std::span<const float> values) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  if (values.empty()) return 1;
  if (largest < 1e-20F || largest > 1e20F) return std::nullopt;
  // Where the whole matrix has one step, a column's largest element may be any multiple of it.
  for (int levels = 128; levels > 0; --levels) {
    const float step = largest / static_cast<float>(levels);
    const auto is_multiple = [step, inverse = 1 / step](float value) {
      const float level = whole(value * inverse);
      return level <= 127 && std::abs(level * step - value) <= 0x1p-22F * std::abs(value);
    };
    if (std::all_of(values.begin(), values.end(), is_multiple)) return step;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::vector<float>> byte_steps(const UnpackedMatrix& matrix) {
  std::vector<float> steps;
  std::vector<float> values;
  for (int64_t column = 0; column < matrix.columns; ++column) {
    values.clear();
    for (const std::int32_t offset : matrix.offsets) {
      if (const float value = matrix.data[offset + column * matrix.column_step]; value != 0) values.push_back(value);
    }
    const std::optional<float> step = common_step(values);
    if (!step) return std::nullopt;
    steps.push_back(*step);
  }
  return steps;
}

void ByteMatrix::pack(const UnpackedMatrix& matrix, std::span<const float> steps, float* packed) const {
  const int64_t width = block_width();
  std::fill_n(packed, blocks() * block_floats(), 0.0F);
  for (int64_t column = 0; column < columns; ++column) {
    float* block = packed + column / width * block_floats();
    block[column % width] = steps[column];
    if (matrix.bias != nullptr) block[width + column % width] = matrix.bias[column];
    auto* bytes = reinterpret_cast<std::int8_t*>(block + 2 * width) + column % width;
    const float inverse = 1 / steps[column];
    for (int64_t k = 0; k < depth; ++k)
      bytes[k * width] =
          static_cast<std::int8_t>(whole(matrix.data[matrix.offsets[k] + column * matrix.column_step] * inverse));
  }
}

void ByteMatrix::multiply(const float* input, const float* packed, const float* residual, float* output,
                          Range some) const {
  BRINK_DISPATCH(isa, multiply)(*this, input, packed, residual, output, some);
}

}  // namespace brink::kernels
#endif
