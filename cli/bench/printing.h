#pragma once

#include "brink/benchmark.h"
#include "command.h"

namespace brink::cli {

FlagGroup printing_flags();

/// What to put on stdout.
struct Printing {
  /// Reads printing_flags().
  explicit Printing(const Arguments& arguments);

  /// `sets` are the inputs that `result` was measured on.
  void print(const Benchmark& result, const std::vector<std::vector<Tensor>>& sets) const;

  bool json;
  bool counters;
  bool slowest_first;
  bool only_executed;
  bool latency_by_shape;
};

}  // namespace brink::cli
