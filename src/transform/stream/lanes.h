#pragma once

#include "graph/graph.h"

namespace brink::stream {

/// A graph that does the work of several copies of another at once. Each tensor holds theirs one after another along
/// one of its axes, as a Concat would; a scalar becomes a list.
struct LaneGraph {
  Graph graph;
  /// That axis, for each input, output and state.
  std::vector<size_t> input_axes;
  std::vector<size_t> output_axes;
  std::vector<size_t> state_axes;
};

/// `graph` is static, and no state of it grows. No lane's values reach another's, whatever its nodes do with a batch.
LaneGraph with_lanes(const Graph& graph, int64_t lanes);

}  // namespace brink::stream
