#pragma once

#include "graph/graph.h"

namespace brink::formats::ir {

/// By value index: whether its last bit matters, because it goes on to be rounded to a whole number or compared.
std::vector<bool> decisive_values(const Graph& graph, bool outputs_are_decisive);

/// Whether the last bits of a node's operands matter, given those of the values after it. For a node with bodies, the
/// answer holds for their outputs too.
bool needs_exact_operands(const Node& node, const std::vector<bool>& decisive);

}  // namespace brink::formats::ir
