#pragma once

#include "graph/graph.h"

namespace brink {

/// Holds a large model's weights in less memory, without changing any of them:
///   - Those of MatMul, Gather and recurrent layers that are f32, and all exactly bf16 or f16, become a DecodeWeights.
///   - A MatMul whose weights are a Gather's table, transposed, reads that table.
/// Move the graph in, and each weight is freed as it is narrowed.
Graph with_exact_weights(Graph graph);

}  // namespace brink
