#pragma once

#include "compile/placement.h"
#include "graph/graph.h"
#include "program/program.h"

namespace brink {

/// Whether a block of the device may keep the state itself. The request keeps one that grows, and one that the host
/// scatters into. `uses` is that of count_uses().
bool may_hold(const Device& device, const Graph& graph, const State& state, std::span<const std::int32_t> uses);

/// Lets the blocks of `main`, which was lowered from `graph`, work on its states where the request keeps them: append
/// to one, scatter into one, or hand one on through an If. That is done for each state that only blocks on the host
/// read. The others stay dense arguments and results, and are copied.
void keep_states_in_place(Function& main, const Graph& graph, const Placement& placement);

}  // namespace brink
