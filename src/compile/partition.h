#pragma once

#include "compile/sites.h"
#include "compile/size_flow.h"

namespace brink {

/// Nodes that run together, as one stage.
struct Piece {
  /// Then it has one node: control flow, an assertion, or one whose sizes depend on the data.
  bool is_on_host = false;
  /// Whether it has an open size, or reads what follows from one.
  bool is_open = false;
  std::vector<const Node*> nodes = {};
  size_t target = 0;
  /// The indices of the states that its device holds. They are not among its inputs and outputs.
  std::vector<size_t> states = {};
  /// What it reads from the graph's inputs and states and from earlier pieces. Constants are not among them.
  ValueIds inputs = {};
  /// What later pieces, outputs and states read of it.
  ValueIds outputs = {};
};

/// Splits a graph into few pieces, in an order in which they can run. A piece ends where a size depends on its data.
/// Throws Unsupported if there is a node that no target takes.
std::vector<Piece> partition(const Graph& graph, const Placement& placement, const SizeFlow& flow);

/// The piece as a graph of its own.
Graph extract(const Graph& graph, const Piece& piece);

}  // namespace brink
