#pragma once

#include "brink/model.h"
#include "graph_view.h"

namespace brink::ort {

/// Some of a graph's nodes as an ONNX file of their own. ONNX Runtime hands over no protobuf, so this writes one.
std::string extract(const GraphView& graph, const NodeSet& set, const std::vector<std::string>& outputs);

inline Model read_extract(const GraphView& graph, std::string_view bytes) {
  return Model::read(std::as_bytes(std::span(bytes)), graph.path);
}

}  // namespace brink::ort
