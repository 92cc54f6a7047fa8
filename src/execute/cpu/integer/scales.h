#pragma once

#include "kernels/integer/levels.h"
#include "ops/quantized/quantized.h"

// An operator's quantisation, as the kernels take it.
namespace brink::cpu {

/// The most by which two values of a type of 8 or 16 bits differ.
constexpr int64_t widest_difference(ElementType type) { return kernels::is_byte(type) ? 0xFF : 0xFFFF; }

inline double output_scale(const ops::Quantized& op) { return op.output ? op.output->scales[0] : 1; }

inline kernels::Levels levels_of(const Quantization& quantization, ElementType type, double result_scale = 1) {
  return {type, static_cast<std::int32_t>(quantization.zero_points[0]),
          static_cast<float>(quantization.scales[0] / result_scale)};
}

inline kernels::Rounding rounding_of(ElementType type, int64_t zero_point, std::pair<double, double> range) {
  const auto end = [&](double level) { return static_cast<float>(level - static_cast<double>(zero_point)); };
  return {type, static_cast<std::int32_t>(zero_point), end(range.first), end(range.second)};
}

inline kernels::Rounding rounding_of(ElementType type, int64_t zero_point = 0) {
  return rounding_of(type, zero_point, {ops::lowest_level(type), ops::highest_level(type)});
}

inline kernels::Rounding rounding_of(const ops::Quantized& op) {
  return rounding_of(op.to, op.output ? op.output->zero_points[0] : 0, op.range());
}

}  // namespace brink::cpu
