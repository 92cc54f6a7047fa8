#pragma once

#include "compile/placement.h"

// Pieces for a device that compiles graphs for itself: a plugin, or an imitation of a chip.
namespace brink {

/// A piece with static shapes, which its device compiles as the program is loaded. The device holds the graph's
/// states, which have the indices `states` in the request's store.
std::shared_ptr<ForeignPiece> fixed_piece(Graph graph, Target target, std::vector<size_t> states);

/// A piece with open sizes. Such a device, and the plugin interface, know only static shapes, and may take a node at
/// one size and not at another. So a request fixes the sizes, and the elements of `size_inputs`, and has the piece
/// placed and compiled as a model of its own. It keeps the last few, since a vendor's compiler can be slow.
std::shared_ptr<ForeignPiece> open_piece(Graph graph, Placement placement, std::vector<bool> size_inputs);

}  // namespace brink
