#pragma once

#include <array>
#include <cmath>
#include <cstdint>

// A node's seed is a float in ONNX, and a pair of integers elsewhere, where two zeros mean none.
namespace brink::formats::onnx {

/// Like ONNX Runtime, it takes the whole part, in 32 bits.
inline std::array<std::uint64_t, 2> seed_pair(double seed) {
  const double whole = std::isfinite(seed) ? std::fmod(seed, 0x1p32) : 0;
  return {1, static_cast<std::uint32_t>(static_cast<std::int64_t>(whole))};
}

/// The inverse, where there is one. Other pairs are mixed down to the 24 bits that a float holds.
inline float seed_attribute(const std::array<std::uint64_t, 2>& pair) {
  const auto second = static_cast<float>(pair[1]);
  if (seed_pair(second) == pair) return second;
  return static_cast<float>((pair[0] * 1'000'003 + pair[1]) % (1U << 24));
}

}  // namespace brink::formats::onnx
