#include "base/half.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace brink {

float f16_to_float(std::uint16_t bits) {
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t exponent = (bits >> 10) & 0x1FU;
  const std::uint32_t fraction = bits & 0x3FFU;
  if (exponent == 0) {
    return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(static_cast<float>(fraction) * 0x1p-24F));
  }
  return std::bit_cast<float>(sign | (exponent == 0x1F ? 0xFFU : exponent + 112) << 23 | fraction << 13);
}

std::uint16_t to_f16(double value) {
  const unsigned sign = std::signbit(value) ? 0x8000U : 0U;
  const double magnitude = std::abs(value);
  if (std::isnan(value)) return static_cast<std::uint16_t>(sign | 0x7E00U);
  if (magnitude >= 65520.0) return static_cast<std::uint16_t>(sign | 0x7C00U);
  if (magnitude < 0x1p-14) {
    // The last place of this sum is that of a subnormal, so the addition does the rounding.
    return static_cast<std::uint16_t>(sign | (std::bit_cast<std::uint64_t>(magnitude + 0x1p28) & 0x7FFU));
  }
  constexpr int kDropped = 52 - 10;
  const auto bits = std::bit_cast<std::uint64_t>(magnitude);
  // A carry out of the fraction raises the exponent.
  const std::uint64_t rounded = (bits + (std::uint64_t{1} << (kDropped - 1)) - 1 + (bits >> kDropped & 1U)) >> kDropped;
  return static_cast<std::uint16_t>(sign | (rounded - ((1023U - 15U) << 10)));
}

float bf16_to_float(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

std::uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if (std::isnan(value)) return static_cast<std::uint16_t>(bits >> 16 | 0x40U);
  return static_cast<std::uint16_t>((bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16);
}

}  // namespace brink
