#pragma once

#include "kernels/winograd.h"

namespace brink::kernels {

/// Computes single tiles of a Winograd convolution by the plain sums, from the weights as the model has them, so that
/// this rare work needs no second packed copy: the filters are the rows of a product, and the windows its columns.
struct DirectTiles {
  /// The pixels that are multiplied at once.
  static constexpr int64_t kPixels = 16;

  Winograd problem;
  Rows<const float> input;
  /// Dense as [outputs, inputs, 3, 3].
  const float* weights = nullptr;
  /// 0, 1, 2 and so on, for a whole filter.
  const std::int32_t* offsets = nullptr;
  /// Or null.
  const float* bias = nullptr;
  Rows<const float> residual;
  Activation activation;
  Rows<float> output;

  static int64_t scratch_size(const Winograd& problem);
  /// Computes those of the tiles that are `chosen`, which starts at tiles.begin.
  void run(Isa isa, Range tiles, const bool* chosen, float* scratch) const;
};

}  // namespace brink::kernels
