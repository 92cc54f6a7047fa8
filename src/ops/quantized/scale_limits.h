#pragma once

#include <algorithm>

#include "ops/quantized/quantization.h"

// Integer kernels multiply scales together ahead of time. That gives what the conversions themselves would only while
// nothing overflows or underflows an f32 on either way: not three scales, nor two with a sum of levels.
namespace brink::ops {

inline constexpr float kLargestScale = 0x1p38F;
inline constexpr float kSmallestScale = 0x1p-38F;

/// Weights may have any smaller scale, as a channel that training left empty does: their products are then negligible.
inline bool suits_integer_arithmetic(float scale, bool is_weights) {
  return scale <= kLargestScale && (is_weights ? scale > 0 : scale >= kSmallestScale);
}

inline bool suits_integer_arithmetic(const Quantization& quantization, bool is_weights) {
  return std::all_of(quantization.scales.begin(), quantization.scales.end(),
                     [&](float scale) { return suits_integer_arithmetic(scale, is_weights); });
}

}  // namespace brink::ops
