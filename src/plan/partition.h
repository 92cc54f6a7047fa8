#pragma once

#include "graph/graph.h"

namespace brink {

/// Nodes that run together, as one stage.
struct Piece {
  enum class Kind : std::uint8_t {
    device,    ///< Every shape is static.
    host,      ///< One node with static inputs: control flow, or one whose output shapes depend on data.
    deferred,  ///< The shapes are known only once the earlier pieces have run.
  };

  Kind kind = Kind::device;
  std::vector<const Node*> nodes = {};
  /// What it reads from the graph's inputs and states and from earlier pieces. Constants are not among them.
  ValueIds inputs = {};
  /// What later pieces, outputs and states read of it.
  ValueIds outputs = {};
};

bool are_static(const Graph& graph, const ValueIds& values);

/// Splits a graph with static inputs into as few pieces as it can, in an order in which they can run. The deferred
/// nodes come last, in at most `most_deferred` pieces of equal size.
std::vector<Piece> partition(const Graph& graph, size_t most_deferred);

/// The piece as a graph of its own, without state.
Graph extract(const Graph& graph, const Piece& piece);

}  // namespace brink
