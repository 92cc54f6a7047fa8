#pragma once

#include "graph/graph.h"

namespace brink {

/// The graph with its weights and arithmetic in f32, which is what the kernels have: f16 and bf16 are widened, and
/// quantised weights are dequantised once. Inputs, outputs, states and explicit casts keep their types.
Graph widened(Graph graph);

}  // namespace brink
