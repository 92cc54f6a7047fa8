#pragma once

#include "graph/graph.h"

// The two ways out for the operators of dynamic quantisation, which readers emit and only the ONNX writer keeps. Both
// reach into bodies.
namespace brink {

bool has_dynamic_quantization(const Graph& graph);

/// Spells out each DynamicQuantize and IntegerProduct. Weights that a body takes from outside stay bytes only if the
/// graph is simplified first.
Graph expand_dynamic(Graph graph);

/// For a simplified graph. An IntegerProduct of constant weights and without groups becomes a DynamicProduct, together
/// with the Cast, the scales and the bias after it, and with a DynamicQuantize that only it reads. Any other is spelled
/// out.
Graph fuse_dynamic(Graph graph);

}  // namespace brink
