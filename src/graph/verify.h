#pragma once

#include "graph/graph.h"

namespace brink {

/// What a model promises its caller, and so what an optimisation may not change.
struct Signature {
  using Ports = std::vector<std::pair<std::string, TensorType>>;
  Ports inputs;
  Ports outputs;
  Ports states;
};

Signature signature_of(const Graph& graph);

/// Throws InternalError unless the graph has exactly the inputs, outputs and states of `expected`, in that order.
void verify(const Graph& graph, const Signature& expected);

}  // namespace brink
