#pragma once

#include <span>

#include "kernels/winograd.h"

// Finds the tiles that Winograd's transform would get wrong.
//
// The transform mixes all the pixels of a tile, so the rounding error of each result is relative to the terms of the
// whole tile. The contract is an error relative to the terms of the result's own window. The two agree if that window
// holds a fair share of the tile's magnitude. A pixel's magnitude is a weighted sum over its channels: for the tile,
// by the most that any output makes of a channel, and for the window, by the least.
namespace brink::kernels {

/// The floats that make_winograd_guard() writes.
int64_t winograd_guard_size(Isa isa, const Winograd& problem);

/// From the weights that winograd_weights() takes.
void make_winograd_guard(Isa isa, const Winograd& problem, const UnpackedMatrix& direct, float* guard);

/// False for weights that would leave it few tiles or none: sparse, masked, not finite, or of extreme size.
inline bool admits_tiles(const float* guard) { return guard[0] > 0; }

/// Says of each tile whether it must be computed directly.
void find_direct_tiles(Isa isa, const Winograd& problem, const float* guard, Rows<const float> input, Range tiles,
                       bool* is_direct);

}  // namespace brink::kernels
