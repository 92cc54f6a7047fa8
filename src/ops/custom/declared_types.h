#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// One entry for each output of a node: nothing where not even the element type is known.
using OptionalTypes = std::vector<std::optional<TensorType>>;

/// The types that a model states for a node's tensors.
struct DeclaredTypes {
  /// The shapes that the outputs were stated for. Nothing where that is lost, because the user reshaped the model.
  std::vector<std::optional<Shape>> inputs = {};
  OptionalTypes outputs = {};

  /// The outputs' types for these inputs. A shape that was stated to be an input's follows that input, and so do the
  /// first input's batch and sizes with the same name. Any other holds only while the inputs are as stated, and is
  /// otherwise unranked.
  OptionalTypes outputs_for(const Inputs& actual) const;
};

}  // namespace brink::ops
