#include "kernels/byte_weights.h"

#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "base/whole_numbers.h"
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

HWY_INLINE Vec load_levels(const std::int8_t* from) {
  return hn::ConvertTo(Tag(),
                       hn::PromoteTo(hn::RebindToSigned<Tag>(), hn::LoadU(hn::Rebind<std::int8_t, Tag>(), from)));
}

HWY_INLINE void add_term(float factor, const std::int8_t* row, Vec (&sums)[kVectors]) {
  BRINK_UNROLL
  for (int v = 0; v < kVectors; ++v) sums[v] = fma(splat(factor), load_levels(row + v * kLanes), sums[v]);
}

/// A vector of sums with each weight scaled first. The sums of bare levels are larger, and overflow sooner.
HWY_NOINLINE Vec scaled_sums(const float* input, int64_t depth, const std::int8_t* levels, Vec steps) {
  Vec sums = zero();
  for (int64_t k = 0; k < depth; ++k) sums = fma(splat(input[k]), load_levels(levels + k * kWidth) * steps, sums);
  return sums;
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
      const Vec steps = load(block + v * kLanes);
      Vec sum = (even[v] + odd[v]) * steps;
      if (!hn::AllTrue(Tag(), hn::Lt(hn::Abs(sum), splat(kInfinity))))
        sum = scaled_sums(input, depth, rows + v * kLanes, steps);
      sum = sum + load(block + kWidth + v * kLanes);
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
  // Whole numbers must stay whole.
  if (has_whole_weights(std::ssize(values), [&](int64_t k) { return values[k]; })) {
    const float step = std::exp2(std::ceil(std::log2(largest / 127)));
    const auto is_level = [step](float value) { return value / step == whole(value / step); };
    if (largest / step <= 127 && std::all_of(values.begin(), values.end(), is_level)) return step;
    return std::nullopt;
  }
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

void find_byte_steps(const UnpackedMatrix& matrix, float* steps) {
  // A cache line of columns at a time.
  std::array<std::vector<float>, 16> columns;
  for (int64_t first = 0; first < matrix.columns; first += std::ssize(columns)) {
    const int64_t count = std::min<int64_t>(columns.size(), matrix.columns - first);
    for (std::vector<float>& column : columns) column.resize(matrix.offsets.size());
    for (size_t k = 0; k < matrix.offsets.size(); ++k) {
      const float* row = matrix.data + matrix.offsets[k] + first * matrix.column_step;
      for (int64_t i = 0; i < count; ++i) columns[i][k] = row[i * matrix.column_step];
    }
    for (int64_t i = 0; i < count; ++i) {
      std::erase(columns[i], 0.0F);
      const std::optional<float> step = common_step(columns[i]);
      steps[step ? first + i : 0] = step.value_or(0);
      if (!step) return;
    }
  }
}

void ByteMatrix::pack(const UnpackedMatrix& matrix, std::span<const float> steps, float* packed) const {
  const int64_t width = block_width();
  std::fill_n(packed, blocks() * block_floats(), 0.0F);
  for (int64_t first = 0; first < columns; first += width, packed += block_floats()) {
    const int64_t count = std::min(width, columns - first);
    std::copy_n(steps.data() + first, count, packed);
    if (matrix.bias != nullptr) std::copy_n(matrix.bias + first, count, packed + width);
    auto* bytes = reinterpret_cast<std::int8_t*>(packed + 2 * width);
    for (const std::int32_t offset : matrix.offsets) {
      const float* row = matrix.data + offset + first * matrix.column_step;
      for (int64_t i = 0; i < count; ++i)
        bytes[i] = static_cast<std::int8_t>(whole(row[i * matrix.column_step] / steps[first + i]));
      bytes += width;
    }
  }
}

void ByteMatrix::multiply(const float* input, const float* packed, const float* residual, float* output,
                          Range some) const {
  BRINK_DISPATCH(isa, multiply)(*this, input, packed, residual, output, some);
}

}  // namespace brink::kernels
#endif
