#pragma once

#include "options.h"

namespace brink::ort {

/// How a graph is shared between brink and ONNX Runtime.
struct Claims {
  /// Each can run as one node: no path leaves it and comes back.
  std::vector<NodeSet> pieces;
  /// Why each of the other nodes stays in ONNX Runtime.
  std::map<size_t, std::string> refusals;
};

/// Asks the device about the very models that it will later be given, so that what is claimed compiles.
Claims claim_nodes(const GraphView& graph, const Options& options);

}  // namespace brink::ort
