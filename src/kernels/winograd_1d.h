#pragma once

#include <span>

#include "kernels/activation.h"
#include "kernels/pack.h"
#include "kernels/rows.h"

// Convolutions of stride 1 along one axis by Winograd's F(4, r), with r = 3, 4 or 5: four outputs come from r + 3
// points. A longer kernel is cut into parts of four taps, the last of which may have five. Part i of a tile then reads
// the points of tile + i, so the parts only make the products deeper.
//
// With a dilation d, the signal is seen as a grid that is d pixels wide, and the kernel runs down its columns.
namespace brink::kernels {

struct Winograd1d {
  static constexpr int64_t kTile = 4;
  static constexpr int64_t kMostTaps = 33;
  /// The most that one call takes.
  static constexpr int64_t kMostTileLines = 96;

  /// From 3 to kMostTaps.
  int64_t taps = 3;
  int64_t input_channels = 0;
  int64_t output_channels = 0;

  int64_t parts() const { return (taps + 2) / kTile; }
  int64_t points() const { return taps == 3 ? 6 : taps % kTile == 1 ? 8 : 7; }
  /// The lines that a tile reads: those of its windows, and up to two that meet zeros.
  int64_t span() const { return (parts() - 1) * kTile + points(); }
};

// In all of these, `direct` has a depth of (tap, input channel).

/// Writes a matrix for each point, packed for gemm(), with a depth of (part, input channel) and no biases. Then come
/// the biases, in whole vectors.
void winograd_1d_weights(Isa isa, const Winograd1d& problem, const UnpackedMatrix& direct, float* transformed);
int64_t winograd_1d_weights_size(Isa isa, const Winograd1d& problem);

/// Some whole tiles of a grid.
struct TileGrid {
  int64_t lines = 0;
  int64_t width = 0;
};

/// Writes a grid with a row for each tile, padded to whole vectors, for each point: `point_step` after the last one's.
void winograd_1d_input(Isa isa, const Winograd1d& problem, Rows<const float> input, TileGrid tiles, Rows<float> points,
                       int64_t point_step);

struct Winograd1dResults {
  /// A line is a point, and a row is a tile.
  Rows<const float> points;
  const float* biases = nullptr;
  Rows<const float> residual;
  Activation activation;
  Rows<float> output;
};
void winograd_1d_output(Isa isa, const Winograd1d& problem, TileGrid tiles, const Winograd1dResults& results);

// The transform mixes the pixels of a tile, so it is accurate only where they are about equally large. As in
// winograd_guard.h, a pixel has an upper magnitude, by the most that any output makes of each channel, and a lower one.

/// Fills two weights for each input channel. False for filters that are sparse, not finite, or of extreme size.
bool make_winograd_1d_guard(const Winograd1d& problem, const UnpackedMatrix& direct, std::span<float> guard);
/// Says of each line of tiles whether it must be computed directly.
void find_direct_lines(Isa isa, const Winograd1d& problem, const float* guard, Rows<const float> input, TileGrid tiles,
                       bool* is_direct);

}  // namespace brink::kernels
