#pragma once

#include "graph/graph.h"

namespace brink {

/// Replaces spelled-out attention, rotary embedding and RMS norm by ops::Attention, ops::RotaryEmbedding and
/// ops::RmsNorm. A device that has kernels for them runs this last, on each of its pieces. Readers spell them out, so
/// the writers, the other passes and the other devices need not know the three operators.
Graph gather_attention(Graph graph);

}  // namespace brink
