#pragma once

#include <array>

#include "kernels/integer/dynamic_gemm.h"

// What the parts of dynamic_gemm() share.
namespace brink::kernels {

/// A few rows of the input, in the form in which they are multiplied.
struct DynamicTile {
  static constexpr int kMostRows = 6;
  static constexpr int kMostInBlock = 16;

  enum class Form : std::uint8_t {
    /// Less 128, for the instructions that multiply four pairs of bytes.
    bytes,
    /// Less the zero point, in 16 bits: the even terms of all rows, and then the odd ones.
    widened,
    /// Less the zero point, in 8 bits. See short_sums-inl.h.
    short_sums,
  };

  /// Room for twice kMostRows rows.
  std::byte* data = nullptr;
  int64_t row_bytes = 0;
  int64_t rows = 0;
  Form form = Form::widened;
  /// By row: the sum of its terms, less their zero point.
  std::array<std::int32_t, kMostRows> totals = {};

  // For short sums.
  int64_t run_words = 0;
  int64_t outliers = 0;
  /// By row: what its sums lack, because they are of the weights less their centre.
  std::array<std::int32_t, kMostRows> shortfalls = {};

  std::byte* row(int64_t index) const { return data + index * row_bytes; }
};

/// A panel of weights. Its tiles fetch what follows between them, so that memory streams behind the arithmetic.
struct DynamicPanel {
  const std::int32_t* weights = nullptr;
  int64_t words = 0;
  const char* prefetch = nullptr;
  /// For each word.
  int64_t prefetch_step = 0;
};

}  // namespace brink::kernels
