#pragma once

#include "compile/device.h"

namespace brink::vpu {

/// A graph for the CPU that computes what an FP16 device would, and the steps of that device.
struct Rounded {
  Graph graph;
  std::vector<StepInfo> steps;
};

/// Each tensor is stored as f16, under its source names, and widened for the nodes that read it. Those compute in f32.
Rounded rounded(const Graph& graph);

/// The index in Rounded::steps of the step that work with these origins belongs to, if they say.
std::optional<size_t> tagged_step(const Origins& origins);

/// Whether that input of the node is data, and so is rounded, or a setting of the layer such as the scales of a Resize.
bool is_data(const Graph& graph, const Node& node, size_t input);

}  // namespace brink::vpu
