#pragma once

#include "graph/graph.h"
#include "ops/core/input_size.h"

// What follows from the graph about a state that has a growth axis.
namespace brink {

/// The shape of the state while it is empty. An open size, such as the batch, is that of what is appended if the
/// inputs' sizes tell it, else that of the input axis with the same name, and else the first input's batch.
std::vector<InputSize> empty_shape(const Graph& graph, const State& state);

/// Whether inferences only replace the state whole or leave it alone, as a merged decoder does its encoder's cache.
bool is_kept_whole(const Graph& graph, const State& state);

/// The node that computes the value, and the index of that output, looking past Identity. Null if no node does.
std::pair<const Node*, size_t> producer_and_output(const Graph& graph, ValueId value);

}  // namespace brink
