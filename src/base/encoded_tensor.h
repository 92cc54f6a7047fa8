#pragma once

#include <optional>
#include <string>

#include "base/nibbles.h"

namespace brink {

/// Floats that are held in fewer bits than f32: as f16 or bf16, or as integers of 8 or 4 bits that stand for
/// (stored - zero point) * scale.
struct EncodedTensor {
  /// Neighbouring elements whose scale is the same, or whose scales are neighbours too.
  struct Run {
    int64_t count = 0;
    int64_t first_scale = 0;
    bool has_own_scales = false;
  };

  Tensor stored;
  /// For integers: f32 of the same rank, with one element for each block.
  Tensor scales = {};
  /// The same, or nothing for zeros.
  Tensor zero_points = {};
  /// The size of a block along each axis. The last block of an axis may be cut short.
  Ints block = {};
  /// For integers of 4 bits, which the bytes of `stored` hold.
  std::optional<Nibbles> nibbles = {};

  std::span<const int64_t> shape() const {
    return nibbles ? std::span<const int64_t>(nibbles->shape) : std::span<const int64_t>(stored.shape());
  }
  int64_t size() const { return product(shape()); }
  /// The same, with a byte for each integer of 4 bits.
  EncodedTensor unpacked() const;
  /// What is left of the run that holds an element, counted in row-major order.
  Run run_at(int64_t element) const;
  /// With the scales and zero points.
  int64_t size_bytes() const;
  /// As f32.
  Tensor decoded() const;
  /// "f16", or "u8 with a scale and zero point for each 32x1".
  std::string encoding() const;
};

}  // namespace brink
