#pragma once

#include "brink/samples.h"
#include "graph/graph.h"

namespace brink::calibration {

/// Told what is being done, and how much of it is. May be empty.
using Progress = std::function<void(std::string_view stage, double fraction)>;

/// The user's samples as inputs of one graph. Whatever goes wrong with one throws an Error that names it.
class CheckedSamples {
 public:
  /// Throws if there are none.
  CheckedSamples(const Graph& graph, Samples samples, Progress progress = {});

  size_t size() const { return samples_.count; }
  /// Only `count` of them, or all if there are fewer: evenly spread, or the first ones if the graph has state.
  CheckedSamples few(size_t count) const;

  /// One pass. Each tensor has its input's type and shape, and is finite and not empty.
  void each(std::string_view stage, const std::function<void(const std::vector<Tensor>&)>& visit) const;

  struct Review {
    std::vector<std::string> warnings;
    /// By input: why it is not a float that only holds whole numbers from 0 to 255. Empty if it is.
    std::vector<std::string> not_bytes;
  };
  /// One pass that runs no model. Throws if the samples say nothing about ranges.
  Review review() const;

 private:
  using NamedVisit = std::function<void(const std::string& name, const std::vector<Tensor>&)>;
  void each_named(std::string_view stage, const NamedVisit& visit) const;

  std::vector<std::pair<std::string, TensorType>> inputs_;
  bool has_state_;
  Samples samples_;
  /// Between the user's indices.
  double stride_ = 1;
  Progress progress_;
};

}  // namespace brink::calibration
