#pragma once

#include "graph/graph.h"

// Which quantised operators the integer kernels take.
namespace brink::cpu {

/// Whether the node is an ops::Quantized that one of them runs.
bool has_integer_kernel(const Graph& graph, const Node& node);
/// The same, for a convolution or a matrix product.
bool is_integer_product(const Graph& graph, const Node& node);
/// Whether the integer kernel for pictures can do this Resize of the node's inputs.
bool resizes_picture(const Graph& graph, const Node& node, const Op& resize);

/// A quantised Concat becomes a change of scale for each part that needs one, which is then written in its place.
/// What has no integer kernel runs in f32 between two conversions, where the counters show it.
Graph for_integer_kernels(Graph graph);

}  // namespace brink::cpu
