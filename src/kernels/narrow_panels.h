#pragma once

#include "kernels/narrow_weights.h"

// What narrow_gemm() and gemm() ask of each other.
namespace brink::kernels {

/// Where some rows of one packed panel lie, from `first` to the end of its block.
struct NarrowBlock {
  const float* scales = nullptr;
  const float* zero_points = nullptr;
  const std::byte* weights = nullptr;
  int64_t end = 0;

  NarrowBlock(const NarrowMatrix& matrix, const float* panel, int64_t width, int64_t first) {
    const int64_t rows = matrix.block_rows();
    const int64_t index = first < rows ? 0 : first / rows;
    scales = panel + (1 + index * matrix.block_floats()) * width;
    zero_points = scales + width;
    weights = reinterpret_cast<const std::byte*>(scales + matrix.parameter_rows() * width) +
              (first - index * rows) * width * bytes_of(matrix.type);
    end = std::min(matrix.depth, (index + 1) * rows);
  }
};

/// The tallest tile that decodes: with 16 registers, its 8 sums leave room for weights, scales and zero points.
constexpr int kDecodingRows = 4;

/// Where such a tile's rows lie, and what is done to its sums.
struct NarrowTile {
  int64_t rows = 0;
  const float* const* input = nullptr;
  float* const* output = nullptr;
  /// Null if there is nothing to add.
  const float* const* residual = nullptr;
  /// The sums' first values.
  const float* biases = nullptr;
  int64_t first_column = 0;
  /// Applied only if it is cheap.
  Activation activation = {};
};

/// Computes one tile over some terms of a panel that is `width` wide, and leaves their weights in `decoded` as floats.
/// The stores hide behind the arithmetic; on their own they would take as long as three rows do.
void multiply_and_decode(const NarrowMatrix& matrix, const Gemm& problem, const NarrowTile& tile, int64_t width,
                         Range terms, float* decoded);

/// gemm(), in which the first tile of each slice of a panel decodes it for the others.
void gemm_of_decoded_panels(const NarrowMatrix& matrix, const Gemm& problem, Range rows, Range panels);

}  // namespace brink::kernels
