#pragma once

#include "kernels/activation.h"
#include "kernels/pack.h"
#include "kernels/rows.h"

namespace brink::kernels {

/// A 3x3 convolution of stride 1 by Winograd's F(m x m, 3x3), with m = 2 or 4.
///
/// Each m x m tile of the output comes from (m + 2)² points. The input is transformed to one matrix per point, with a
/// row for each tile; gemm() multiplies each by that point's weights; the products are transformed back. That takes
/// 2.25 or 4 times fewer multiplications than the direct way.
struct Winograd {
  int64_t tile = 4;
  Window2d window;
  int64_t input_channels = 0;
  int64_t output_channels = 0;

  int64_t points() const { return (tile + 2) * (tile + 2); }
  /// The matrices of float weights: one for each point, and then those of the taps that no point equals.
  int64_t matrices() const { return points() + 5; }
  /// The transform keeps the corners of a kernel as they are. Taps are counted along its lines.
  int64_t matrix_of_tap(int tap) const {
    const bool is_corner = tap % 2 == 0 && tap != 4;
    return is_corner ? (tap / 6 * (tile + 2) + tap % 3 / 2) * (tile + 1) : points() + (tap == 4 ? 4 : tap / 2);
  }
  int64_t tiles_across() const { return (window.x.output + tile - 1) / tile; }
  /// In one image, counted along its lines.
  int64_t tiles() const { return tiles_across() * ((window.y.output + tile - 1) / tile); }
};

/// `direct` has a depth of (y, x, input channel). Writes the problem's matrices, packed for gemm().
/// The bias goes to the one point that adds to every output of a tile with weight 1, and to the centre tap.
void winograd_weights(Isa isa, const Winograd& problem, const UnpackedMatrix& direct, float* transformed);

// A `line` of `points` is a point, and a row is a tile, counted from tiles.begin. Rows are padded to whole vectors.
void winograd_input(Isa isa, const Winograd& problem, Rows<const float> input, Range tiles, Rows<float> points);
void winograd_output(Isa isa, const Winograd& problem, Rows<const float> points, Range tiles,
                     Rows<const float> residual, const Activation& activation, Rows<float> output);

}  // namespace brink::kernels
