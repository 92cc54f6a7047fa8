#pragma once

#include "transform/quantize/histogram.h"
#include "transform/quantize/layers.h"

namespace brink::quantizer {

/// The mean of each input channel of a layer with weights.
class InputMeans {
 public:
  InputMeans() = default;
  InputMeans(std::vector<double> means, Ints shape) : sums_(std::move(means)), count_(1), shape_(std::move(shape)) {}

  /// `input` is f32.
  void add(const Layer& layer, const Tensor& input);

  /// Empty if there were no elements.
  std::vector<double> means() const;
  /// That of the last input.
  const Ints& shape() const { return shape_; }

 private:
  std::vector<double> sums_;
  int64_t count_ = 0;
  Ints shape_;
};

/// What the float model's tensors held on the samples.
struct Statistics {
  /// For the operands and results of layers. A tensor without one gets an arbitrary range.
  std::map<ValueId, Histogram> histograms;
  /// By layer.
  std::map<size_t, InputMeans> inputs;
};

}  // namespace brink::quantizer
