#pragma once

#include <random>

#include "brink/benchmark.h"

namespace brink {

/// Keeps the steps' times for some of one request's inferences: the first few, and an even sample of all.
class StepSample {
 public:
  /// There are `requests` samples in all, which share the room.
  StepSample(size_t steps, int requests);

  /// `request` has just done `inference`, whose steps are not filled in yet.
  void add(const Request& request, Benchmark::Inference inference);

  const std::vector<Benchmark::Inference>& first() const { return first_; }
  /// Each step's mean over the inferences that took about the median time. So the steps explain that time, and an
  /// interruption by the system does not make a short step look slow.
  std::vector<double> typical_times(double median_us) const;

 private:
  size_t most_first_;
  size_t most_sampled_;
  size_t count_ = 0;
  std::vector<Benchmark::Inference> first_;
  std::vector<Benchmark::Inference> sampled_;
  std::mt19937_64 random_;
};

}  // namespace brink
