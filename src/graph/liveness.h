#pragma once

#include "graph/graph.h"

namespace brink {

/// By value index: whether one of `results` depends on it, through states too.
std::vector<bool> live_values(const Graph& graph, ValueIds results);
/// The same for the graph's outputs.
std::vector<bool> live_values(const Graph& graph);

/// Less the nodes and states that no output depends on.
Graph without_unread_state(const Graph& graph);

}  // namespace brink
