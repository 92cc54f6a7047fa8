#pragma once

#include "brink/preprocessing.h"
#include "graph/graph.h"

namespace brink {

/// `graph` with the batch size set and the preprocessing added as ordinary nodes, which simplification then folds into
/// the first convolution where that is exact. Throws InvalidArgument if a request does not fit its tensor.
Graph add_preprocessing(const Graph& graph, const Preprocessing& preprocessing);

}  // namespace brink
