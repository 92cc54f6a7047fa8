#include "analysis/check/tally.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace brink::checking {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void count(ValueCensus& census, double value) {
  if (std::isfinite(value)) {
    census.min = std::min(census.min, value);
    census.max = std::max(census.max, value);
    census.zeros += static_cast<int64_t>(value == 0);
  } else {
    ++(std::isnan(value) ? census.nans : census.infinities);
  }
}

void merge(ValueCensus& census, const ValueCensus& other) {
  census = {std::min(census.min, other.min), std::max(census.max, other.max), census.zeros + other.zeros,
            census.nans + other.nans, census.infinities + other.infinities};
}

/// Tells which elements of a tensor have run into the ends of its range.
class Rails {
 public:
  Rails(const Stored& actual, const Stored& expected)
      : actual_(&actual),
        is_narrow_(actual.precision() != Precision::full),
        share_range_(actual.quantization && actual.storage() == expected.storage()),
        range_(range_of(actual.computed_in == ElementType::f16 && is_float(actual.tensor.type())
                            ? ElementType::f16
                            : actual.tensor.type())) {}

  bool cut_off(int64_t index, double actual, double expected) const {
    if (!is_narrow_ || !std::isfinite(expected)) return false;
    const auto [scale, zero_point] = scale_at(*actual_, index);
    const double level = expected / scale + zero_point;
    // The reference is cut off too, so only the rail tells. A rail at zero is a ReLU.
    if (share_range_) return actual != 0 && (level < range_.first + 0.5 || level > range_.second - 0.5);
    return level < range_.first - 1 || level > range_.second + 1;
  }

  /// Whether the reference has what was cut off.
  bool shows_loss() const { return !share_range_; }

 private:
  const Stored* actual_;
  bool is_narrow_;
  bool share_range_;
  std::pair<double, double> range_;
};

void add_pair(Tally& tally, double actual, double expected, bool is_lost) {
  count(tally.actual, actual);
  count(tally.expected, expected);
  if (std::isfinite(actual) && std::isfinite(expected)) {
    const double error = std::abs(actual - expected);
    tally.max_abs = std::max(tally.max_abs, error);
    tally.peak = std::max(tally.peak, std::abs(expected));
    tally.signal += expected * expected;
    tally.noise += error * error;
    if (is_lost) tally.saturation_noise += error * error;
  } else if (actual != expected && !(std::isnan(actual) && std::isnan(expected))) {
    ++tally.not_finite;
    if (is_lost) ++tally.overflowed;
  }
}

}  // namespace

Tally Tally::of(const Stored& shown, const Stored& expected) {
  const Stored actual = with_scales_of(shown, expected.storage());
  Tally tally{.elements = actual.tensor.size()};
  const std::optional<Stored> partner = aligned(with_scales_of(expected, actual.storage()), actual.tensor.shape());
  if (!partner) {
    tally.shapes = {actual.tensor.shape(), expected.tensor.shape()};
    return tally;
  }
  const Rails rails(actual, *partner);
  constexpr int64_t kBlock = 1024;
  std::array<double, kBlock> ours;
  std::array<double, kBlock> theirs;
  for (int64_t first = 0; first < tally.elements; first += kBlock) {
    const int64_t size = std::min(kBlock, tally.elements - first);
    read_reals(actual, first, std::span(ours).first(size));
    read_reals(*partner, first, std::span(theirs).first(size));
    for (int64_t i = 0; i < size; ++i) {
      const bool is_cut_off = rails.cut_off(first + i, ours[i], theirs[i]);
      tally.saturated += static_cast<int64_t>(is_cut_off);
      add_pair(tally, ours[i], theirs[i], is_cut_off && rails.shows_loss());
    }
  }
  return tally;
}

void Tally::add(const Tally& other) {
  elements += other.elements;
  max_abs = std::max(max_abs, other.max_abs);
  peak = std::max(peak, other.peak);
  signal += other.signal;
  noise += other.noise;
  not_finite += other.not_finite;
  overflowed += other.overflowed;
  saturated += other.saturated;
  saturation_noise += other.saturation_noise;
  merge(actual, other.actual);
  merge(expected, other.expected);
  if (!shapes) shapes = other.shapes;
}

Deviation Tally::deviation() const {
  if (shapes || not_finite > 0) return {kInfinity, kInfinity, -kInfinity};
  if (max_abs == 0) return {};
  const double ratio = signal / noise;
  // Squares of f64 numbers may leave the range of f64.
  return {max_abs, max_abs / peak, std::isnan(ratio) ? 20 * std::log10(peak / max_abs) : 10 * std::log10(ratio)};
}

}  // namespace brink::checking
