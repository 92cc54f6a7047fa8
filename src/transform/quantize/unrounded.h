#pragma once

#include "graph/graph.h"

namespace brink::quantizer {

/// Whether what fuse_quantized() gave has arithmetic on integers, and not only conversions.
bool computes_in_integers(const Graph& fused);

/// `graph` with the weights that it dequantises as float constants.
Graph with_float_weights(Graph graph);

/// The float model that a QDQ graph stands for: the same weights, and activations that are clamped to their ranges but
/// not rounded. Each has the names of its integers. Integer inputs, outputs and states stay as they are.
Graph unrounded(const Graph& graph);

}  // namespace brink::quantizer
