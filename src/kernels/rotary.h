#pragma once

#include "kernels/rows.h"

namespace brink::kernels {

/// As ops::RotaryEmbedding, on rows that are contiguous.
struct Rotation {
  Rows<const float> input;
  Rows<const float> cosines;
  Rows<const float> sines;
  Rows<float> output;
  int64_t rows = 0;
  int64_t size = 0;
  int64_t width = 0;
  bool interleaved = false;
};

void rotate_pairs(Isa isa, const Rotation& problem);

}  // namespace brink::kernels
