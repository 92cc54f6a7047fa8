#pragma once

#include "plan/sites.h"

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
  /// For Kind::device.
  size_t target = 0;
  /// The indices of the states that its device holds. They are not among its inputs and outputs.
  std::vector<size_t> states = {};
  /// What it reads from the graph's inputs and states and from earlier pieces. Constants are not among them.
  ValueIds inputs = {};
  /// What later pieces, outputs and states read of it.
  ValueIds outputs = {};
};

/// Splits a graph with static inputs into few pieces, in an order in which they can run. The deferred nodes come last.
/// Throws Unsupported if there is a node that no target takes.
std::vector<Piece> partition(const Graph& graph, const Placement& placement);

/// The piece as a graph of its own.
Graph extract(const Graph& graph, const Piece& piece);

}  // namespace brink
