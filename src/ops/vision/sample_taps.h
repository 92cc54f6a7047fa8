#pragma once

#include "base/integers.h"

namespace brink::ops {

/// An element of a plane, and its share in a point that is sampled from it.
struct SampleTap {
  int64_t index;
  double weight;
};
using SampleTaps = std::vector<SampleTap>;

/// The taps of a plane that has one more axis, of that size, at its end.
inline void combine_taps(const SampleTaps& outer, const SampleTaps& inner, int64_t size, SampleTaps& result) {
  result.clear();
  for (const SampleTap& a : outer) {
    for (const SampleTap& b : inner) result.push_back({a.index * size + b.index, a.weight * b.weight});
  }
}

inline double blend_taps(const double* plane, const SampleTaps& taps) {
  double sum = 0;
  for (const SampleTap& tap : taps) sum += plane[tap.index] * tap.weight;
  return sum;
}

}  // namespace brink::ops
