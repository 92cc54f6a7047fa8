#pragma once

#include "kernels/pack.h"
#include "kernels/rows.h"

// One row times a matrix is as fast as the matrix can be read. Weights that were stored in 8 bits and then widened are
// read as bytes again, and the arithmetic stays in f32.
namespace brink::kernels {

/// For each column, a step of which all its elements are multiples from -128 to 127, to within f32's rounding.
/// If any column has none, the first step is 0.
void find_byte_steps(const UnpackedMatrix& matrix, float* steps);

/// A matrix in blocks of columns, each with its steps, its biases and its rows of bytes.
struct ByteMatrix {
  Isa isa = Isa::scalar;
  int64_t depth = 0;
  int64_t columns = 0;

  int64_t block_width() const { return 4 * lanes(isa); }
  int64_t blocks() const { return (columns + block_width() - 1) / block_width(); }
  int64_t block_floats() const { return 2 * block_width() + depth * lanes(isa); }

  void pack(const UnpackedMatrix& matrix, std::span<const float> steps, float* packed) const;
  /// output = input * matrix + biases + residual, for the columns of some blocks. `residual` may be null.
  void multiply(const float* input, const float* packed, const float* residual, float* output, Range some) const;
};

}  // namespace brink::kernels
