#pragma once

#include <functional>

#include "execute/cpu/convolution.h"
#include "kernels/winograd.h"

// What Winograd convolutions of floats and of integers share.
namespace brink::cpu {

/// One block of tiles on its way through the three stages. A line of its matrices is a point, and a row a tile.
struct WinogradBlock {
  const Frame& frame;
  int64_t image;
  Range tiles;
  kernels::Rows<float> inputs;
  kernels::Rows<float> products;
  /// For each of the tiles, whether the transform would get it wrong. Integers have no such tiles.
  bool* is_direct;

  /// The rows of either, from the first of `some` tiles on.
  kernels::Rows<float> from(const kernels::Rows<float>& points, Range some) const {
    return {points.at(0, some.begin - tiles.begin), points.step, points.line_step};
  }
};

struct WinogradStages {
  /// Takes some of the block's tiles or, to multiply, some of the points.
  using Stage = PooledFunction<void(const WinogradBlock&, Range)>;

  Label kernel;
  /// The constants that the stages read.
  Addresses weights;
  Stage transform_inputs;
  Stage multiply;
  Stage transform_outputs;
  /// Computes the direct ones among some tiles, with kernels::DirectTiles::scratch_size() floats to work in.
  PooledFunction<void(const WinogradBlock&, Range, float* scratch)> compute_directly = {};
};

WinogradStages integer_winograd_stages(CpuBinder& binder, const Convolution& conv, const View& input,
                                       const kernels::Winograd& problem, const PreparedWeights& prepared);

}  // namespace brink::cpu
