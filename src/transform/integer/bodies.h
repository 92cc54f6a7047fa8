#pragma once

#include "graph/rewrite.h"

namespace brink::integer {

/// Whether the graph, or a body at any depth, has such an operator.
bool contains(const Graph& graph, bool (*is_wanted)(const Op&));
/// A rule that runs `pass` on the bodies of an If or Loop.
ValueIds map_bodies(Patch& patch, const std::function<Graph(Graph)>& pass);

}  // namespace brink::integer
