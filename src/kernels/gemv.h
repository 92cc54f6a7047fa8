#pragma once

#include "kernels/gemm.h"

// One row times a large matrix, which takes the time of reading the matrix. A core fetches from memory half as fast
// again from four places as from one, so this walks four panels at once, one in each quarter of the matrix.
namespace brink::kernels {

enum class FloatWeights : std::uint8_t { f32, f16, bf16 };

/// Computes one row of as many of the panels as make up equal quarters, and returns those. `column_floats` is what a
/// packed column takes.
Range gemv(Isa isa, const Gemm& problem, FloatWeights type, int64_t column_floats, int64_t row, Range panels);

/// Leaves to multiply(panels) what gemv() does not take.
template <class Multiply>
void gemv_or(Isa isa, const Gemm& problem, FloatWeights type, int64_t column_floats, Range rows, Range panels,
             const Multiply& multiply) {
  constexpr int64_t kLeastWeights = 16 << 10;
  if (rows.size() != 1 || problem.depth * problem.columns < kLeastWeights) return multiply(panels);
  const Range done = gemv(isa, problem, type, column_floats, rows.begin, panels);
  for (const Range rest : {Range{panels.begin, done.begin}, Range{done.end, panels.end}}) {
    if (rest.size() > 0) multiply(rest);
  }
}

}  // namespace brink::kernels
