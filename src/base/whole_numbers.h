#pragma once

#include <cmath>
#include <cstdint>

namespace brink {

/// Whether one output's weights are whole numbers, or multiples of 1/256, and not all zero. Such weights count pixels
/// or take differences; their plain sums are exact, and a model may compare them. So nothing may round them.
template <class WeightAt>
bool has_whole_weights(std::int64_t count, const WeightAt& weight_at) {
  bool has_any = false;
  for (std::int64_t i = 0; i < count; ++i) {
    const float steps = weight_at(i) * 256;
    if (steps != std::trunc(steps)) return false;
    has_any = has_any || steps != 0;
  }
  return has_any;
}

}  // namespace brink
