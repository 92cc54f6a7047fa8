#include "analysis/benchmark/step_sample.h"

#include <algorithm>
#include <cmath>

namespace brink {
namespace {

// A trace of this many steps is some megabytes, and opens at once.
constexpr size_t kStepsInTrace = 50'000;
constexpr size_t kStepsInSample = 500'000;
constexpr double kTypicalSpread = 0.05;

}  // namespace

StepSample::StepSample(size_t steps, int requests)
    : most_first_(std::clamp<size_t>(kStepsInTrace / (steps + 1) / requests, 1, 100)),
      most_sampled_(std::clamp<size_t>(kStepsInSample / (steps + 1) / requests, 8, 500)) {}

void StepSample::add(const Request& request, Benchmark::Inference inference) {
  const size_t place = count_ < most_sampled_ ? count_ : random_() % (count_ + 1);
  const bool is_early = count_++ < most_first_;
  if (!is_early && place >= most_sampled_) return;
  inference.step_us = request.last_step_times();
  if (is_early) first_.push_back(inference);
  if (place >= most_sampled_) return;
  (place < sampled_.size() ? sampled_[place] : sampled_.emplace_back()) = std::move(inference);
}

std::vector<double> StepSample::typical_times(double median_us) const {
  const auto distance = [&](const Benchmark::Inference& one) { return std::abs(one.duration_us - median_us); };
  double nearest = HUGE_VAL;
  for (const Benchmark::Inference& inference : sampled_) nearest = std::min(nearest, distance(inference));

  std::vector<double> times;
  double count = 0;
  for (const Benchmark::Inference& inference : sampled_) {
    if (distance(inference) > std::max(nearest, kTypicalSpread * median_us)) continue;
    ++count;
    times.resize(std::max(times.size(), inference.step_us.size()));
    for (size_t step = 0; step < inference.step_us.size(); ++step) times[step] += inference.step_us[step];
  }
  for (double& time : times) time /= count;
  return times;
}

}  // namespace brink
