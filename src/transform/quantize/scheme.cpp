#include "transform/quantize/scheme.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace brink::quantizer {

Range Range::everything() {
  return {-std::numeric_limits<double>::infinity(), std::numeric_limits<double>::infinity()};
}

Range Range::within(const Range& bounds) const {
  return {std::clamp(low, bounds.low, bounds.high), std::clamp(high, bounds.low, bounds.high)};
}

Range Format::range() const {
  const auto real = [&](double level) { return (level - static_cast<double>(zero_point)) * scale; };
  return {real(ops::lowest_level(type)), real(ops::highest_level(type))};
}

float usable_scale(double least, bool power_of_two) {
  constexpr double kLeastScale = 0x1p-60;
  const auto scale = static_cast<float>(std::max(least, kLeastScale));
  return power_of_two ? static_cast<float>(std::exp2(std::ceil(std::log2(double{scale})))) : scale;
}

Format format_for(const Range& range, int bits, const Scheme& scheme) {
  const double low = std::min(range.low, 0.0);
  const double high = range.low == 0 && range.high == 0 ? 1 : std::max(range.high, 0.0);
  Format format{.type = bits == 16                    ? ElementType::i16
                        : scheme.symmetric && low < 0 ? ElementType::i8
                                                      : ElementType::u8};
  const double lowest = ops::lowest_level(format.type);
  const double highest = ops::highest_level(format.type);
  if (scheme.symmetric) {
    format.scale = usable_scale(std::max(high / highest, low < 0 ? low / lowest : 0), scheme.power_of_two_activations);
  } else {
    format.scale = usable_scale((high - low) / (highest - lowest), scheme.power_of_two_activations);
    format.zero_point = std::llround(std::min(lowest - low / format.scale, highest));
  }
  return format;
}

}  // namespace brink::quantizer
