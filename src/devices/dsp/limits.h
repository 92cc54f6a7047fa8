#pragma once

#include "graph/graph.h"

namespace brink::dsp {

/// Why the DSP has no kernel for the node, in float or in integer form. A limit on a size that is open is not held
/// against it.
std::optional<std::string> broken_limit(const Graph& graph, const Node& node);

}  // namespace brink::dsp
