#pragma once

#include "transform/quantize/statistics.h"

namespace brink::quantizer {

/// A constant as integers.
struct Stored {
  Tensor integers;
  ops::QuantizationPtr quantization;
};

/// The weights and bias of one layer at one width. Rounding the weights is the slow part of trying other widths
/// elsewhere, so they are rounded again only if their scales have to change.
class LayerWeights {
 public:
  /// `typical` is what the layer reads in the float model. Without it the bias is not corrected.
  LayerWeights(const Graph& graph, const Layer& layer, int bits, const Scheme& scheme, const InputMeans* typical);

  struct Result {
    Stored weights;
    /// In i32, at the scale of the products. Empty if there is none.
    Stored bias;
  };
  /// `drift` is how far each input channel's mean lies from the float model's, if that was measured.
  Result for_input(float input_scale, std::span<const double> drift);

 private:
  /// The weights as [rows, columns, taps]. Rows are the channels of one side, and columns those of the other in a
  /// group.
  struct Grid {
    int64_t rows = 1;
    int64_t columns = 1;
    int64_t taps = 1;
    int64_t groups = 1;
    bool rows_are_outputs = true;

    int64_t across(int64_t row, int64_t column) const { return row / (rows / groups) * columns + column; }
    int64_t outputs() const { return rows_are_outputs ? rows : groups * columns; }
  };

  std::vector<float> finest_scales(const Scheme& scheme) const;
  void round_weights(std::vector<float> scales);
  /// Calls `visit(first weight, input channel, output channel)` for each run of taps.
  template <class Visit>
  void each_run(const Visit& visit) const;

  Tensor reals_;
  Grid grid_;
  ElementType type_;
  bool power_of_two_;
  bool is_per_channel_ = false;
  std::vector<float> finest_;
  std::vector<double> bias_;
  /// Empty unless the bias is corrected.
  std::vector<double> means_;
  /// For each tap, the share of the outputs for which it lies on the input and not on padding.
  std::vector<double> tap_shares_;

  Stored stored_;
  /// By output channel: what rounding the weights takes from its mean.
  std::vector<double> lost_;
};

}  // namespace brink::quantizer
