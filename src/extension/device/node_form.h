#pragma once

#include "graph/graph.h"
#include "ops/custom/source_operator.h"

namespace brink::extension {

/// A node as plugins see it. The dialect may change, and this may not: it is part of brink/c/device.h.
struct NodeForm {
  ops::SourceOperator op;
  /// Less those that only hold sizes, axes or pads, which are attributes or follow from the output's shape.
  ValueIds inputs;
};

/// For a node whose shapes are all static. Nothing if the interface cannot express it.
std::optional<NodeForm> form_of(const Graph& graph, const Node& node);

}  // namespace brink::extension
