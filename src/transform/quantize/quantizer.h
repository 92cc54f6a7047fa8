#pragma once

#include "transform/quantize/weights.h"
#include "transform/quantize/widths.h"

namespace brink::quantizer {

/// By layer with weights: how far the mean of each input channel lies from the float model's.
using Drifts = std::map<size_t, std::vector<double>>;

/// Makes QDQ graphs of one float graph, at any widths. What they have in common is computed once, and their weights
/// are shared. `layers` and `statistics` must outlive it.
class Quantizer {
 public:
  Quantizer(const Layers& layers, const Statistics& statistics, const Scheme& scheme)
      : layers_(&layers), statistics_(&statistics), scheme_(scheme) {}

  struct Result {
    Graph graph;
    /// By layer with weights: the value that it reads.
    std::map<size_t, ValueId> product_inputs = {};
  };
  /// Its inputs, outputs and states are those of the float graph.
  Result quantize(const Widths& widths, const Drifts& drifts = {});

  /// By value and width: the ranges that it has chosen so far. It takes any that are put here as chosen.
  std::map<std::pair<ValueId, int>, Range>& ranges() { return ranges_; }
  const Layers& layers() const { return *layers_; }
  const Statistics& statistics() const { return *statistics_; }

 private:
  class Emitter;

  /// The range for a value alone, whatever reads it.
  Range own_range(ValueId value, int bits);
  LayerWeights& weights_of(size_t layer, int bits);

  const Layers* layers_;
  const Statistics* statistics_;
  Scheme scheme_;
  std::map<std::pair<ValueId, int>, Range> ranges_;
  std::map<std::pair<size_t, int>, LayerWeights> weights_;
};

}  // namespace brink::quantizer
