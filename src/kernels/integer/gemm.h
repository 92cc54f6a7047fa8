#pragma once

#include "kernels/integer/summation.h"

namespace brink::kernels {

/// As Gemm, with a word of inputs at each offset. If the output is i32, it gets the bare sums of the only run.
struct IntegerGemm {
  Rows<const std::byte> input;
  const std::int32_t* offsets = nullptr;
  /// In words.
  int64_t run = 1;
  Summation summation;
  /// From pack_integers().
  const std::int32_t* weights = nullptr;
  int64_t columns = 0;
  Rows<std::byte> output;
  /// Rows in a line of the two grids.
  int64_t width = 0;
  Rounding rounding;
};

void integer_gemm(Isa isa, const IntegerGemm& problem, Range rows, Range panels);

}  // namespace brink::kernels
