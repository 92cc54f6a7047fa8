#pragma once

#include "base/encoded_tensor.h"
#include "graph/graph.h"

namespace brink {

/// Whether each weight is an ordinary float, so that scaling a sum of integers gives what summing the weights does.
bool are_ordinary_scales(const Tensor& scales);

/// The results of a node whose inputs are encoded weights and constants, if they have an encoding too. Otherwise none.
std::vector<EncodedTensor> encoded_results(const Graph& graph, const Node& node);

}  // namespace brink
