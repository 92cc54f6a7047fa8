#pragma once

#include "brink/precision.h"
#include "graph/graph.h"

namespace brink::precision {

/// The layers and conversions that a graph shows, before anything has run.
struct Survey {
  std::vector<LayerPrecision> layers;
  std::vector<Conversion> conversions;
  /// The value that each gives. None inside a body.
  ValueIds layer_results;
  ValueIds conversion_results;
};

/// For each node of a graph or of one of its bodies, the device that runs it. Empty for one that does not run.
using DeviceNames = std::function<std::vector<std::string>(const Graph&)>;

/// Takes a graph in which fuse_quantized() has done what it will. A layer's declared type is its precision.
Survey survey_of(const Graph& graph, const DeviceNames& devices_of);

/// How a node ran, if that was in floats.
struct FloatStep {
  ElementType type;
  std::string device;
};
/// A device may keep floats in another width than the graph says, as an FP16 one does. This gives its layers' results
/// that width, and adds the conversions where tensors enter and leave it.
void add_float_conversions(Survey& survey, const Graph& graph,
                           const std::function<std::optional<FloatStep>(const Node&)>& step_of);

TensorPrecision stored_form(const Graph& graph, ValueId value);
/// Whether the node changes no more than the type or the scale of its first input.
bool only_converts(const Graph& graph, const Node& node);

}  // namespace brink::precision
