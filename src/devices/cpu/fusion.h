#pragma once

#include "graph/graph.h"
#include "kernels/activation.h"

namespace brink::cpu {

/// A MatMul whose result is scaled, masked, passed through Softmax and multiplied by the group's last node.
struct Attention {
  float scale = 1;
  ValueId mask = {};
};

/// A node, and the nodes after it that its kernel does on the way: activation(node + bias + residual).
struct Fused {
  const Node* node = nullptr;
  /// For a MatMul: one constant for each column.
  ValueId bias = {};
  /// Of the result's shape.
  ValueId residual = {};
  kernels::Activation activation = {};
  /// For a Conv: its first input is not computed, being `unscaled_input` times one `input_scale` for each channel.
  ValueId unscaled_input = {};
  ValueId input_scale = {};
  /// For a Conv: a later node takes the result's mean over each picture.
  bool is_averaged = false;
  std::optional<Attention> attention = {};
  /// The last node's first output.
  ValueId result = {};
  /// All of them, in order.
  std::vector<const Node*> nodes = {};

  /// None for an optional input that was left out.
  ValueId input(size_t index) const { return index < node->inputs.size() ? node->inputs[index] : ValueId{}; }
};

/// The vector form of a node that is a function of one f32, if it has one.
std::optional<kernels::Activation> activation_of(const Graph& graph, const Node& node);

/// Whether the node is the mean of f32 pictures over their two spatial axes.
bool is_picture_mean(const Graph& graph, const Node& node);

/// Every node of the graph, alone or in a group, in an order in which they can run.
std::vector<Fused> fuse(const Graph& graph);

}  // namespace brink::cpu
