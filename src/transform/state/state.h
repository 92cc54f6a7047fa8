#pragma once

#include "brink/model.h"
#include "graph/graph.h"

// Passes that give a model state. An input that only fed what a state replaces leaves the model.
namespace brink {

/// Makes each pair's `read` tensor a state whose next value is its `write` tensor. An input or output that is named
/// leaves the signature. The state starts as zeros, or, where `read` is a constant, as that constant. One that is
/// appended to, or that a merged decoder makes once, grows: it starts empty.
Graph add_state(const Graph& graph, std::span<const StatePair> pairs);

/// The inputs and outputs that are named as the two sides of a cache. Throws InvalidArgument if there are none.
std::vector<StatePair> find_cache_pairs(const Graph& graph);

/// Makes states of the hidden and cell values of every recurrent node, and of the float values that loops carry. They
/// are named as OpenVINO's LowLatency2 names them.
Graph add_recurrent_state(const Graph& graph, bool start_from_zeros);

}  // namespace brink
