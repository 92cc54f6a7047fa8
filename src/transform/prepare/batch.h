#pragma once

#include "graph/graph.h"

namespace brink {

/// `graph` for another batch size. `axes` has the batch axis of each input, if it has one. Sizes that an exporter wrote
/// into Reshape and Resize nodes follow the new batch.
Graph with_batch(const Graph& graph, int64_t batch, std::span<const std::optional<size_t>> axes);

}  // namespace brink
