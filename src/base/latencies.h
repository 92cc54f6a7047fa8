#pragma once

#include <cstdint>
#include <random>
#include <vector>

namespace brink {

/// Times of any number of runs, in little memory: past a limit, percentiles come from an even random sample.
class Latencies {
 public:
  Latencies();

  void add(double milliseconds);

  std::int64_t count() const { return count_; }
  // These need at least one time.
  double least() const { return least_; }
  double most() const { return most_; }
  double mean() const { return sum_ / static_cast<double>(count_); }
  /// The smallest time that `percent` of the runs do not exceed.
  double percentile(double percent) const;

 private:
  std::vector<double> sample_;
  std::mt19937_64 random_;
  std::int64_t count_ = 0;
  double least_ = 0;
  double most_ = 0;
  double sum_ = 0;
};

}  // namespace brink
