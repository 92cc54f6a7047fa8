#pragma once

#include <functional>

#include "brink/tensor.h"

namespace brink {

/// The inputs of one inference.
struct Sample {
  /// One for each input, in the model's order. Each is cast to its input's type, and may leave out a batch axis of 1.
  std::vector<Tensor> inputs;
  /// What messages call it beside its index, such as its file. May be empty.
  std::string name = {};
};

/// Typical inputs of a model, fetched one at a time so that they need not fit in memory. To a model with state they
/// are consecutive steps.
struct Samples {
  std::size_t count = 0;
  /// Called in several passes, each from index 0 upwards, and must give the same sample for the same index.
  std::function<Sample(std::size_t index)> read = {};

  /// Whether any were given, even none.
  explicit operator bool() const { return static_cast<bool>(read); }
};

}  // namespace brink
