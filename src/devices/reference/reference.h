#pragma once

#include "graph/graph.h"
#include "plan/executable.h"

namespace brink {

inline constexpr const char* kReferenceName = "REFERENCE";

/// Runs a model as it was imported, node by node, through each operator's own definition. Nothing is simplified or
/// planned, so that it can judge everything that is. Throws Unsupported with every opaque node.
std::unique_ptr<Executable> make_reference_executable(Graph graph);

}  // namespace brink
