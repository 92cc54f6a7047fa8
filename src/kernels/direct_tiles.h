#pragma once

#include "kernels/winograd.h"

namespace brink::kernels {

/// Computes single tiles of a Winograd convolution by the plain sums, as one product for each tap.
struct DirectTiles {
  Winograd problem;
  Rows<const float> input;
  /// From winograd_weights().
  const float* weights = nullptr;
  /// 0, 1, 2 and so on, for the input channels.
  const std::int32_t* offsets = nullptr;
  Rows<const float> residual;
  Activation activation;
  Rows<float> output;

  static int64_t scratch_size(const Winograd& problem);
  /// Computes those of the tiles that are `chosen`, which starts at tiles.begin.
  void run(Isa isa, Range tiles, const bool* chosen, float* scratch) const;
};

}  // namespace brink::kernels
