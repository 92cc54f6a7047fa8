#pragma once

#include "graph/graph.h"

namespace brink {

enum class LargeWeights : std::uint8_t { widened, encoded };

/// The graph with its arithmetic in f32, which is what the kernels have. Weights of f16, bf16 or quantised integers
/// become f32 constants; or, if they are large, the results of ops::DecodeWeights. Inputs, outputs, states and explicit
/// casts keep their types.
Graph widened(Graph graph, LargeWeights weights = LargeWeights::widened);

}  // namespace brink
