#pragma once

#include "brink/stream.h"
#include "graph/graph.h"
#include "support/tensors.h"

namespace brink::testing {

/// Pushes the inputs in pieces of random sizes up to `largest_push`, flushes, and joins what comes out.
std::vector<Tensor> run_stream(Stream& stream, const StreamInfo& info, const std::vector<Tensor>& inputs,
                               Random& random, int64_t largest_push);

/// The graph with the size of one axis of its first input left open.
Graph with_open_axis(const Graph& graph, size_t axis);

/// A chain of random layers with branches that join again, on one input "x" whose time axis is 2. It is valid for the
/// given number of frames, and bakes no length in. Its layers make infinities and NaN of all that is no real frame.
/// Wide ones get other kernels, but are slow on the reference.
Graph random_streamable_graph(Random& random, int64_t frames, bool may_be_wide = false);

}  // namespace brink::testing
