#pragma once

#include "brink/model.h"
#include "graph_view.h"

namespace brink::ort {

/// Some of a graph's nodes as a model of their own. ONNX Runtime hands over no protobuf, so this writes one.
Model extract(const GraphView& graph, const NodeSet& set, const std::vector<std::string>& outputs);

/// A model without nodes, which any device can run.
Model empty_model();

}  // namespace brink::ort
