#pragma once

#include "ops/core/operands.h"

namespace brink {

/// Restates a node's parameters for when its data is Transpose(data, permutation). An operator's permute_axes() asks
/// it where axes go, and tells it which inputs name axes; the pass then makes the changes().
class AxisPermutation {
 public:
  /// An input becomes `constant` if that is set, and otherwise its own entries in the given order.
  struct Change {
    size_t input;
    Tensor constant = {};
    Ints order = {};
  };

  AxisPermutation(Inputs inputs, Ints permutation) : inputs_(std::move(inputs)), permutation_(std::move(permutation)) {}

  const Inputs& inputs() const { return inputs_; }
  Axis moved(Axis axis) const;
  Ints moved(Ints axes) const;

  // These two pass over an input that was left out.
  /// The input is a constant that lists axes.
  void move_axes(size_t input);
  /// The input has an entry for each axis, once or twice over. One of any other length is taken to be unused.
  void reorder(size_t input);
  /// Supplies an input that was left out, and stood for these axes.
  void supply_axes(size_t input, const Ints& axes);

  const std::vector<Change>& changes() const { return changes_; }

 private:
  Inputs inputs_;
  Ints permutation_;
  std::vector<Change> changes_;
};

/// Whether move_axes() can take the input.
bool is_constant_or_absent(const Inputs& in, size_t input);
/// Whether reorder() can.
bool is_list_or_absent(const Inputs& in, size_t input);

}  // namespace brink
