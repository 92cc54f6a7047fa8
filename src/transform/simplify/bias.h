#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace brink {

/// Whether constants that are added to a product may become the first terms of its sums. Every later term is then
/// rounded to their last digit, where the model rounds once. That shows if they are large and are taken off again, as
/// in (x + c) - c, which is how a model rounds x.
inline bool can_be_bias(std::span<const double> shifts) {
  return std::all_of(shifts.begin(), shifts.end(), [](double shift) { return std::abs(shift) <= 256; });
}

}  // namespace brink
