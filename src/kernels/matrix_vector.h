#pragma once

#include "kernels/isa.h"

// Products of one vector with a matrix that is read only once, as a decoder's cache is: packing it would cost more.
namespace brink::kernels {

/// A matrix whose rows are contiguous.
struct RowMatrix {
  const float* data = nullptr;
  int64_t row_step = 0;
  int64_t rows = 0;
  int64_t columns = 0;
};

/// output[row] = the sum over the columns of matrix[row][column] * vector[column].
void dot_rows(Isa isa, const RowMatrix& matrix, const float* vector, float* output);
/// output[column] = the sum over the rows of weights[row] * matrix[row][column].
void weigh_rows(Isa isa, const RowMatrix& matrix, const float* weights, float* output);

}  // namespace brink::kernels
