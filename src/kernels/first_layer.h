#pragma once

#include "kernels/activation.h"
#include "kernels/rows.h"

namespace brink::kernels {

/// A convolution of a picture with a few channels, in any layout. Its sums are so short that a padded copy of the
/// picture and a table of its pixels, as gemm() needs them, would cost a third of the time.
struct FirstLayer {
  Rows<const float> input;
  Window2d window;
  int64_t channels = 0;
  /// From a window's corner to each of its elements: by line, then by pixel, then by channel.
  const std::int32_t* offsets = nullptr;
  /// From pack_panels(), with the terms in that order.
  const float* weights = nullptr;
  int64_t columns = 0;
  Rows<float> output;
  Activation activation = {};
};

bool has_first_layer_kernel(const Window2d& window, int64_t channels);
void first_layer(Isa isa, const FirstLayer& problem, Range lines);

}  // namespace brink::kernels
