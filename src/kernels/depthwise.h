#pragma once

#include "kernels/gemm.h"

// Convolutions in which each channel is filtered alone. Their weights come from pack_depthwise().
namespace brink::kernels {

/// Any kernel, over an input that holds its padding. This reads a Gemm with `columns` channels and `depth` taps:
/// output[c] = activation(sum over k of input[offsets[k] + c] * weight[k][c] + bias[c] + residual[c]).
void depthwise_taps(Isa isa, const Gemm& problem, Range rows);

/// The usual image kernels, which load each pixel once for a whole row of taps and need no stored padding.
struct DepthwiseImage {
  Rows<const float> input;
  Rows<float> output;
  Window2d window;
  int64_t channels = 0;
  const float* weights = nullptr;
  Activation activation = {};
};

bool has_depthwise_image_kernel(const Window2d& window);
void depthwise_image(Isa isa, const DepthwiseImage& problem, Range lines);

}  // namespace brink::kernels
