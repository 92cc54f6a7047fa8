#pragma once

#include <cmath>
#include <span>

namespace brink::ops {

/// NaN if any is.
inline double largest_of(std::span<const double> values) {
  double largest = -HUGE_VAL;
  for (const double value : values) largest = value > largest || std::isnan(value) ? value : largest;
  return largest;
}

/// The logarithm of the sum of exp(value - largest). The terms that are 1 stay apart, or small ones would vanish in
/// them.
inline double log_sum_exp(std::span<const double> values, double largest) {
  double ties = 0;
  double rest = 0;
  for (const double value : values) (value - largest == 0 ? ties : rest) += std::exp(value - largest);
  return std::log1p(ties - 1 + rest);
}

}  // namespace brink::ops
