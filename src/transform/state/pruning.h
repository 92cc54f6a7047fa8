#pragma once

#include "graph/graph.h"

namespace brink {

/// `changed` less its dead code, and less the inputs that `original` read but it does not.
Graph without_replaced_parts(const Graph& changed, const Graph& original);

}  // namespace brink
