#pragma once

#include "graph/graph.h"

namespace brink::formats {

/// For each input without a rank, the only one that the graph's nodes accept, if there is just one: a convolution
/// settles it, through whatever lies before. The sizes are open.
std::map<std::string, Shape> settled_input_shapes(const Graph& graph);
/// The graph with those shapes.
Graph with_input_ranks(Graph graph);

}  // namespace brink::formats
