#pragma once

#include "execute/executable.h"
#include "program/block.h"

namespace brink {

/// The facts of a block's values at the sizes of one inference: every shape, and the elements of the size arithmetic.
///
/// They come from each operator's own shape rule, the one that typed the graph. So sizes that do not fit are refused
/// just as they would be in a model that declared them, and no kernel ever sees them. A rule runs again only if one
/// of its inputs has changed.
class Sizes {
 public:
  explicit Sizes(const Block& block);

  /// Returns whether anything differs from the last time. A block with fixed sizes needs no inputs.
  bool update(TensorRefs inputs);
  /// Makes the next update() count everything as changed.
  void forget() { is_known_ = false; }

  const Fact& fact(ValueId id) const { return *facts_[id.index]; }
  // In the last update() that returned true.
  bool has_changed(ValueId id) const { return changed_values_[id.index] != 0; }
  /// Whether any fact that the step reads or gives has.
  bool has_changed(size_t step) const { return changed_steps_[step] != 0; }

 private:
  /// A step that has to do with open sizes.
  struct Rule {
    std::uint32_t step;
    /// Where its inputs that can change end in variable_inputs_.
    std::uint32_t inputs_end;
  };

  bool take_input(size_t index, const Tensor& input);
  void set_shape(ValueId id, Shape& shape);
  void infer(const Node& node);
  bool compute_list(const Node& node, const Inputs& inputs);
  void evaluate_sizes(const Node& node);

  const Block* block_;
  // By value.
  std::vector<const Fact*> facts_;
  /// Null for one that never changes, whose fact is the block's.
  std::vector<Fact*> own_;
  std::vector<std::uint8_t> changed_values_;
  std::vector<Fact> variable_facts_;
  std::vector<Rule> rules_;
  ValueIds variable_inputs_;
  std::vector<std::uint8_t> changed_steps_;
  bool is_known_ = false;
};

}  // namespace brink
