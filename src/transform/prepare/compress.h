#pragma once

#include "graph/graph.h"

namespace brink {

struct Compressed {
  Graph graph;
  /// One line for each constant that f16 cannot hold, with its name and the reason.
  std::vector<std::string> kept_in_f32;
};

/// Stores f32 weights as f16 behind a Cast, so that arithmetic stays in f32. Run it last: folding undoes it.
Compressed compress_to_f16(const Graph& graph);

}  // namespace brink
