#pragma once

#include <functional>

#include "graph/graph.h"

namespace brink {

/// Stands in for the evaluation of one node, as to time it.
using NodeRunner = std::function<std::vector<Tensor>(const Node&, std::span<const Tensor>)>;

/// Runs every node's reference evaluation. Takes the inputs and then the states' values; returns the outputs and then
/// the states' next values. A result may share memory with an argument or a constant.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> arguments, const NodeRunner& run_node = {});

}  // namespace brink
