#pragma once

#include "graph/graph.h"

namespace brink {

/// Every node of the user's model that was imported, those of its subgraphs included.
Origins source_nodes_of(const Graph& graph);

}  // namespace brink
