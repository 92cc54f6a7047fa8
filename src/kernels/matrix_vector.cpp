#include "kernels/matrix_vector.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matrix_vector.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

/// Independent sums hide the latency of a multiply-add.
constexpr int64_t kSums = 4;

template <int64_t kRows>
HWY_INLINE void dot_some_rows(const RowMatrix& matrix, int64_t first, const float* vector, float* output) {
  Vec sums[kRows];
  for (Vec& sum : sums) sum = zero();
  for_vectors(matrix.columns, [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
    const Vec factors = load(vector + i, count);
    BRINK_UNROLL
    for (int64_t row = 0; row < kRows; ++row) {
      sums[row] = fma(load(matrix.data + (first + row) * matrix.row_step + i, count), factors, sums[row]);
    }
  });
  for (int64_t row = 0; row < kRows; ++row) output[first + row] = sum_of_lanes(sums[row]);
}

void dot_rows(const RowMatrix& matrix, const float* vector, float* output) {
  int64_t row = 0;
  for (; row + kSums <= matrix.rows; row += kSums) dot_some_rows<kSums>(matrix, row, vector, output);
  for (; row < matrix.rows; ++row) dot_some_rows<1>(matrix, row, vector, output);
}

/// Of kVectors vectors from the column `first` on. The last has `last_count` floats.
template <int64_t kVectors>
HWY_INLINE void weigh_some_columns(const RowMatrix& matrix, int64_t first, int64_t last_count, const float* weights,
                                   float* output) {
  Vec sums[kVectors];
  for (Vec& sum : sums) sum = zero();
  const float* row = matrix.data + first;
  for (int64_t index = 0; index < matrix.rows; ++index, row += matrix.row_step) {
    const Vec weight = splat(weights[index]);
    BRINK_UNROLL
    for (int64_t i = 0; i < kVectors; ++i) {
      sums[i] = fma(load(row + i * kLanes, i + 1 < kVectors ? kLanes : last_count), weight, sums[i]);
    }
  }
  for (int64_t i = 0; i < kVectors; ++i)
    store(sums[i], output + first + i * kLanes, i + 1 < kVectors ? kLanes : last_count);
}

void weigh_rows(const RowMatrix& matrix, const float* weights, float* output) {
  int64_t column = 0;
  for (; column + kSums * kLanes <= matrix.columns; column += kSums * kLanes) {
    weigh_some_columns<kSums>(matrix, column, kLanes, weights, output);
  }
  for (; column < matrix.columns; column += kLanes)
    weigh_some_columns<1>(matrix, column, matrix.columns - column, weights, output);
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

void dot_rows(Isa isa, const RowMatrix& matrix, const float* vector, float* output) {
  BRINK_DISPATCH(isa, dot_rows)(matrix, vector, output);
}

void weigh_rows(Isa isa, const RowMatrix& matrix, const float* weights, float* output) {
  BRINK_DISPATCH(isa, weigh_rows)(matrix, weights, output);
}

}  // namespace brink::kernels
#endif
