#pragma once

#include "execute/counters/source_flow.h"
#include "graph/graph.h"

namespace brink {

/// `nodes` are all the source nodes of `graph`, which is the model as it was imported.
SourceFlow trace_sources(const Graph& graph, Origins nodes);

}  // namespace brink
