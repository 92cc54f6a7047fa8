#pragma once

#include <span>

#include "kernels/activation.h"
#include "kernels/rows.h"

namespace brink::kernels {

/// output = activation(input * weights + bias + residual).
///
/// Element k of an input row is row[offsets[k]]. So one kernel multiplies matrices in any layout and runs convolutions
/// of any size, stride and dilation, with no copy of their patches.
struct Gemm {
  Rows<const float> input;
  const std::int32_t* offsets = nullptr;
  int64_t depth = 0;
  /// The offsets go up by one within each group of this many, so that the kernel need not read them all.
  int64_t run = 1;
  /// From pack_panels().
  const float* weights = nullptr;
  int64_t columns = 0;
  Rows<float> output;
  Rows<const float> residual = {};
  /// Rows in a line of the three grids.
  int64_t width = 0;
  Activation activation = {};
};

/// The longest Gemm::run that holds for these offsets, if adjacent terms are `step` apart.
int64_t longest_run(std::span<const std::int32_t> offsets, int64_t step = 1);

/// Computes the given rows, counted along the lines, of the columns of the given panels.
void gemm(Isa isa, const Gemm& problem, Range rows, Range panels);

}  // namespace brink::kernels
