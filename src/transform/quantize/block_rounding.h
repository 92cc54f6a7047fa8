#pragma once

#include <optional>

#include "base/threads/thread_pool.h"
#include "brink/tensor.h"

namespace brink::quantizer {

inline constexpr int kLongestBlock = 256;

struct BlockScheme {
  int bits = 4;
  /// A multiple of 4.
  int block = 32;
  bool symmetric = false;
};

/// The operands of a DequantizeLinear in blocks. Integers have a byte each, and are signed if there are no zero points.
struct RoundedBlocks {
  Tensor levels;
  Tensor scales;
  Tensor zero_points;
  double snr_db = 0;
};

/// Searches the scale and the zero point of each block along `axis` for the least squared error. Zero stays exact. The
/// scales have the weights' own type. Nothing if a weight is not finite.
std::optional<RoundedBlocks> round_in_blocks(const Tensor& weights, size_t axis, const BlockScheme& scheme,
                                             ThreadPool& pool);

}  // namespace brink::quantizer
