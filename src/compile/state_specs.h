#pragma once

#include "execute/state_store.h"
#include "graph/graph.h"

namespace brink {

/// The graph's states, for a StateStore. `max_length` limits those that inferences append to.
std::vector<StateSpec> state_specs(const Graph& graph, std::optional<int64_t> max_length = {});

}  // namespace brink
