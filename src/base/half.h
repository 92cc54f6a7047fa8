#pragma once

#include <cstdint>

// The 16-bit float formats, as bits. Narrowing rounds to nearest even, and overflows to infinity.
namespace brink {

inline constexpr float kLargestF16 = 65504.0F;

float f16_to_float(std::uint16_t bits);
std::uint16_t to_f16(double value);
float bf16_to_float(std::uint16_t bits);
std::uint16_t to_bf16(float value);

}  // namespace brink
