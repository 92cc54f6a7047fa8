#pragma once

#include "graph/graph.h"

namespace brink {

struct SimplifyOptions {
  /// Merge the work of several nodes into one. Without it only constants, no-ops, reshapes and transposes go.
  bool fuse = true;
  /// Leave nodes in layouts that other runtimes take, even if that costs a Transpose.
  bool portable = false;
  /// As part of `fuse`, fold scales and shifts into the weights beside them.
  bool fold_scales = true;
  /// Let operators have axes that are computed as the model runs, in place of an If.
  bool computed_axes = false;
};

/// A graph that computes the same with less work, on any device. Its inputs, outputs and states are unchanged.
/// Weights that no rule changes stay shared with `graph`; the others are freed as they are replaced, so move it in.
Graph simplify(Graph graph, const SimplifyOptions& options = {});

}  // namespace brink
