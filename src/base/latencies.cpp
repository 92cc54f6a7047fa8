#include "base/latencies.h"

#include <algorithm>
#include <cmath>

namespace brink {
namespace {

constexpr size_t kLargestSample = 100'000;

}  // namespace

Latencies::Latencies() { sample_.reserve(kLargestSample); }

void Latencies::add(double milliseconds) {
  least_ = count_ == 0 ? milliseconds : std::min(least_, milliseconds);
  most_ = std::max(most_, milliseconds);
  sum_ += milliseconds;
  ++count_;
  if (sample_.size() < kLargestSample) {
    sample_.push_back(milliseconds);
    return;
  }
  const size_t place = random_() % static_cast<std::uint64_t>(count_);
  if (place < kLargestSample) sample_[place] = milliseconds;
}

double Latencies::percentile(double percent) const {
  std::vector<double> times = sample_;
  const auto rank = static_cast<std::int64_t>(std::ceil(percent / 100 * static_cast<double>(times.size())));
  const auto place = times.begin() + std::clamp<std::int64_t>(rank - 1, 0, std::ssize(times) - 1);
  std::nth_element(times.begin(), place, times.end());
  return *place;
}

}  // namespace brink
