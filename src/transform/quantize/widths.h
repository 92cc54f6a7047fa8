#pragma once

#include "transform/quantize/statistics.h"

namespace brink::quantizer {

/// The bits that one layer reads, keeps its weights in and writes, each 8 or 16. A tensor is stored as wide as its
/// producer or its widest reader asks.
struct Width {
  int input = 8;
  int weights = 8;
  int output = 8;

  static Width of(int bits) { return {bits, bits, bits}; }
  auto operator<=>(const Width&) const = default;
};
/// By layer. Nothing for one that stays in float.
using Widths = std::vector<std::optional<Width>>;

/// Stands for float where a number of bits is expected.
inline constexpr int kFloatBits = 32;

/// Why the layer cannot be in integers, from what it is or what it was seen to hold. Empty if it can.
std::string obstacle_of(const Layer& layer, const Statistics& statistics);

struct Choice {
  Widths widths;
  /// By layer: why it stays in float.
  std::vector<std::string> reasons;
};
/// Integers for the products and for what lies between them. What only prepares a float input or decodes an output
/// would lose much by rounding and gain little time, so it stays in float. `chosen` overrules that for some layers.
Choice worthwhile_widths(const Layers& layers, const Statistics& statistics, int bits,
                         const std::map<size_t, int>& chosen);

}  // namespace brink::quantizer
