#pragma once

#include "kernels/integer/gemm.h"

// Integer convolutions in which each channel is filtered alone.
namespace brink::kernels {

/// Any kernel, over an i16 input that holds its padding. Each word is one tap, and each column a channel.
void integer_depthwise_taps(Isa isa, const IntegerGemm& problem, Range rows);

/// Square kernels from bytes to bytes, with no stored padding. A word holds the taps of one channel that lie below each
/// other. The words go along the top lines of the kernel, then along the next ones, in one run.
struct IntegerDepthwiseImage {
  Rows<const std::byte> input;
  /// Stands for the lines above and below the image: as long as one of them, and full of the stored zero point.
  const std::byte* padding = nullptr;
  /// Whether the top bit of each input is flipped on its way into a word.
  bool flips_sign = false;
  Rows<std::byte> output;
  Window2d window;
  int64_t channels = 0;
  Summation summation;
  const std::int32_t* weights = nullptr;
  Rounding rounding;
};

bool has_integer_depthwise_image_kernel(Isa isa, const Window2d& window, int64_t channels);
void integer_depthwise_image(Isa isa, const IntegerDepthwiseImage& problem, Range lines);

}  // namespace brink::kernels
