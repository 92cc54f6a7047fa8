#include "transform/quantize/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace brink::quantizer {
namespace {

constexpr std::uint32_t kMagnitudeBits = 0x7FFFFFFF;
constexpr std::uint32_t kInfinityBits = 0x7F800000;

}  // namespace

Histogram Histogram::summary(const Range& extremes, bool holds_only_whole_numbers, bool is_finite) {
  Histogram histogram;
  histogram.extremes_ = extremes;
  histogram.is_whole_ = holds_only_whole_numbers;
  histogram.is_finite_ = is_finite;
  return histogram;
}

void Histogram::widen_to_cover(float magnitude) {
  const auto key = static_cast<int>(std::bit_cast<std::uint32_t>(magnitude) >> kDroppedBits);
  const int shift = key - (first_key_ + kBins - 1);
  if (shift <= 0) return;
  first_key_ += shift;
  const int merged = std::min(shift, kBins - 1);
  for (std::vector<int64_t>& counts : counts_) {
    counts[merged] = std::accumulate(counts.begin(), counts.begin() + merged + 1, int64_t{0});
    counts.erase(counts.begin(), counts.begin() + merged);
    counts.resize(kBins);
  }
}

void Histogram::add(std::span<const float> values) {
  // As integers, the bits of positive floats are greatest when signed, and those of negative ones when unsigned.
  std::int32_t most_positive = 0;
  std::uint32_t most_negative = ~kMagnitudeBits;
  for (const float value : values) {
    most_positive = std::max(most_positive, std::bit_cast<std::int32_t>(value));
    most_negative = std::max(most_negative, std::bit_cast<std::uint32_t>(value));
  }
  const std::uint32_t largest = std::max<std::uint32_t>(most_positive, most_negative & kMagnitudeBits);
  if (largest >= kInfinityBits) {
    is_finite_ = false;
    return;
  }
  extremes_.low = std::min<double>(extremes_.low, std::bit_cast<float>(most_negative));
  extremes_.high = std::max<double>(extremes_.high, std::bit_cast<float>(most_positive));
  is_whole_ = is_whole_ && std::all_of(values.begin(), values.end(), [](float x) { return x == std::trunc(x); });

  widen_to_cover(std::bit_cast<float>(largest));
  total_ += std::ssize(values);
  const std::array<int64_t*, 2> counts{counts_[0].data(), counts_[1].data()};
  const int first_key = first_key_;
  for (const float value : values) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    ++counts[bits >> 31][std::max(0, static_cast<int>((bits & kMagnitudeBits) >> kDroppedBits) - first_key)];
  }
}

std::vector<Histogram::Bin> Histogram::bins(bool negative) const {
  std::vector<Bin> result;
  for (int index = kBins - 1; index > 0; --index) {
    const int64_t count = counts_[negative ? 1 : 0][index];
    if (count == 0) continue;
    const double middle =
        std::bit_cast<float>(static_cast<std::uint32_t>(2 * (first_key_ + index) + 1) << (kDroppedBits - 1));
    result.push_back(
        {std::clamp(negative ? -middle : middle, extremes_.low, extremes_.high), static_cast<double>(count)});
  }
  return result;
}

Range Histogram::percentile(double percent) const {
  const auto end_of = [&](bool negative, double extreme) {
    double spare = static_cast<double>(total_) * (100 - percent) / 100;
    bool is_outermost = true;
    for (const Bin& bin : bins(negative)) {
      spare -= bin.count;
      if (spare < 0) return is_outermost ? extreme : bin.value;
      is_outermost = false;
    }
    return 0.0;
  };
  const Range range{end_of(true, extremes_.low), end_of(false, extremes_.high)};
  return range.low == range.high ? extremes_ : range;
}

Range Histogram::least_error(const std::function<Format(const Range&)>& format_of) const {
  struct Errors {
    double clipping = 0;
    double all = 0;
  };
  std::vector<Bin> all = bins(true);
  for (const Bin& bin : bins(false)) all.push_back(bin);
  const auto errors_of = [&](const Range& range) {
    const Format format = format_of(range);
    const Range covered = format.range();
    const double step = format.scale;
    Errors errors;
    for (const auto& [value, count] : all) {
      const double beyond = std::max(covered.low - value, value - covered.high);
      const double rounding = std::abs(value) < step / 2 ? value * value : step * step / 12;
      errors.all += count * (beyond > step / 2 ? beyond * beyond : rounding);
      errors.clipping += beyond > step / 2 ? count * beyond * beyond : 0;
    }
    return errors;
  };

  const double unclipped = errors_of(extremes_).all;
  Range best = extremes_;
  double least = unclipped;
  // Both ends at once, since a symmetric format gains nothing from one; then each end alone.
  for (const auto& [moves_low, moves_high] : {std::pair(true, true), {false, true}, {true, false}}) {
    constexpr int kStepsPerOctave = 16;
    const Range start = best;
    for (int step = 0; step <= 16 * kStepsPerOctave; ++step) {
      const double factor = std::exp2(-static_cast<double>(step) / kStepsPerOctave);
      const Range range{moves_low ? extremes_.low * factor : start.low,
                        moves_high ? extremes_.high * factor : start.high};
      const Errors errors = errors_of(range);
      if (errors.all < least) std::tie(best, least) = std::pair(range, errors.all);
      if (errors.clipping > least) break;
    }
  }
  // Later inputs reach further than the samples did, so a slight gain is not worth the clipping.
  constexpr double kWorthwhile = 0.9;
  return least < kWorthwhile * unclipped ? best : extremes_;
}

}  // namespace brink::quantizer
