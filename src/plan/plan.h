#pragma once

#include "plan/executable.h"
#include "plan/placement.h"

namespace brink {

/// Splits a simplified graph with static inputs into stages, and compiles those whose shapes are known.
/// Weights are freed as they are packed, so move the graph in.
std::unique_ptr<Executable> make_plan(Graph graph, const Placement& placement);

}  // namespace brink
