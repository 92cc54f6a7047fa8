#pragma once

#include "kernels/rows.h"

// Reductions, and the normalisations that are built on them. All arrays are dense.
namespace brink::kernels {

/// Reduces the middle axis of [outer, size, inner], and divides by `divisor`: times its inverse, a mean of ones need
/// not be 1.
struct Reduction {
  enum class Kind : std::uint8_t { sum, sum_of_squares, sum_of_magnitudes, product, max, min };

  Kind kind = Kind::sum;
  const float* input = nullptr;
  float* output = nullptr;
  int64_t size = 0;
  int64_t inner = 1;
  float divisor = 1;
};

void reduce(Isa isa, const Reduction& problem, Range outer, Range inner);

/// Along each row.
void softmax(Isa isa, const float* input, float* output, int64_t rows, int64_t length, bool log);
/// Down each column.
void softmax_columns(Isa isa, const float* input, float* output, int64_t rows, int64_t length, bool log);

struct Normalization {
  const float* input = nullptr;
  float* output = nullptr;
  /// One of each for every position in a row.
  const float* scale = nullptr;
  const float* bias = nullptr;
  int64_t length = 0;
  float epsilon = 0;
};

/// Normalises each row.
void layer_norm(Isa isa, const Normalization& problem, Range rows);
/// Divides each row by its root mean square. It has no bias.
void rms_norm(Isa isa, const Normalization& problem, Range rows);
/// Normalises each of the equal `groups` of positions over all the rows. `scratch` holds two rows.
void group_norm(Isa isa, const Normalization& problem, int64_t rows, int64_t groups, float* scratch);

/// One group whose channels are planes of `problem.length` floats, one after the other. Each has one scale and bias.
void group_norm_planes(Isa isa, const Normalization& problem, int64_t channels);

}  // namespace brink::kernels
