#pragma once

#include "base/nibbles.h"
#include "graph/builder.h"

namespace brink::ops {

/// Constant integers, as the graph holds them.
struct StoredLevels {
  Tensor stored;
  std::optional<Nibbles> nibbles = {};

  Tensor unpacked() const { return nibbles ? nibbles->unpacked(stored) : stored; }
};

/// Nothing unless the value is a constant, or the result of an UnpackNibbles.
std::optional<StoredLevels> stored_levels(const Graph& graph, ValueId value);
ValueId emit_levels(Builder& b, const StoredLevels& levels);
/// Integers of i8 or u8 that fit in 4 bits, as such.
StoredLevels in_nibbles(const Tensor& levels);

/// The graph with a constant in place of each UnpackNibbles, in its bodies too.
Graph with_unpacked_nibbles(Graph graph);

}  // namespace brink::ops
