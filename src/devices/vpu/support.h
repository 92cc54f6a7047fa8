#pragma once

#include "graph/graph.h"

namespace brink::vpu {

/// Why a MYRIAD-like device cannot run the node. A limit that depends on an open size or rank is not held against it.
std::optional<std::string> objection(const Graph& graph, const Node& node);

}  // namespace brink::vpu
