#pragma once

#include <functional>
#include <map>
#include <optional>

#include "brink/model.h"

namespace brink {

struct QuantizeWeightsOptions {
  /// Of the weights of matrix products: 4 or 8. Embedding tables get 8.
  int bits = 4;
  /// How many terms of a sum share a scale: a power of two from 16 to 256.
  int block_size = 32;
  /// Blocks have no zero points. That is a little smaller, and less accurate.
  bool symmetric = false;
  /// From the name of a source node to 4, 8, or 32 for float. In a name, * stands for any text; where several match a
  /// layer, one without * comes first, and then the longest.
  std::map<std::string, int> layer_bits = {};
  /// 0 means one for each usable core.
  int threads = 0;
  /// Called now and then with the share that is done, from 0 to 1. What it throws ends the work.
  std::function<void(double fraction)> progress = {};
};

/// What became of the weights of one layer.
struct LayerWeights {
  std::string name;
  std::string op;
  std::vector<std::int64_t> shape;
  /// Nothing if they stay as they were.
  std::optional<int> bits = {};
  /// Of the weights themselves against their rounding errors; infinite if they have none.
  std::optional<double> snr_db = {};
  /// Why they stay, or have more bits than were asked for.
  std::string note = {};
};

struct QuantizeWeightsResult {
  /// Ready to compile, or to save as ONNX or IR. Its activations are still floats.
  Model model;
  /// The layers with large weights, in order.
  std::vector<LayerWeights> layers;
  /// What those weights took, and take now with their scales and zero points.
  std::int64_t bytes_before = 0;
  std::int64_t bytes_after = 0;
};

/// Rounds the large weights of matrix products and embedding tables in blocks. It needs no samples.
QuantizeWeightsResult quantize_weights(const Model& model, const QuantizeWeightsOptions& options = {});

}  // namespace brink
