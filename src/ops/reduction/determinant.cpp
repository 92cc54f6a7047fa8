#include "ops/reduction/determinant.h"

#include <cmath>

#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {
namespace {

/// By Gaussian elimination with partial pivoting, which overwrites the matrix.
double eliminate(double* matrix, int64_t size) {
  const auto row = [&](int64_t index) { return matrix + index * size; };
  double determinant = 1;
  for (int64_t k = 0; k < size; ++k) {
    int64_t pivot = k;
    for (int64_t i = k + 1; i < size; ++i) {
      if (std::abs(row(i)[k]) > std::abs(row(pivot)[k])) pivot = i;
    }
    if (row(pivot)[k] == 0) return 0;
    if (pivot != k) std::swap_ranges(row(k), row(k + 1), row(pivot));
    determinant *= pivot == k ? row(k)[k] : -row(k)[k];
    for (int64_t i = k + 1; i < size; ++i) {
      const double factor = row(i)[k] / row(k)[k];
      for (int64_t j = k; j < size; ++j) row(i)[j] -= factor * row(k)[j];
    }
  }
  return determinant;
}

}  // namespace

ElementTypes Determinant::element_types(const Inputs& in) const { return {float_type(in)}; }

Shapes Determinant::shapes(const Inputs& in) const {
  require_rank_from(in, 0, 2);
  const size_t rank = in.rank(0);
  agreed(in.shape(0)[rank - 2], in.shape(0)[rank - 1], "the numbers of rows and columns");
  return {dims_between(in.shape(0), 0, rank - 2)};
}

std::optional<size_t> Determinant::carried_axis(const Inputs& in, size_t, size_t axis) const {
  return axis_if(axis + 2 < in.rank(0), axis);
}

void Determinant::evaluate(const Inputs& in, Outputs& out) const {
  const int64_t size = in[0].shape().back();
  std::vector<double> matrices = to_reals(in[0]);
  for (int64_t i = 0; i < out[0].size(); ++i) {
    const double determinant = eliminate(matrices.data() + i * size * size, size);
    store(out[0], i, &determinant, 1);
  }
}

}  // namespace brink::ops
