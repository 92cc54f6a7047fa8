#pragma once

#include <span>

#include "kernels/activation.h"
#include "kernels/integer/levels.h"

// Products of bytes whose input has a scale and a zero point that are known only as the model runs. The weights take a
// byte each on every instruction set, and one packed form serves any number of rows. The sums are exact.
namespace brink::kernels {

/// The least and the greatest of some floats and zero. NaN if any of them is.
struct Extremes {
  float low = 0;
  float high = 0;
};
Extremes extremes(Isa isa, const float* values, int64_t count);

/// The sizes of a packed matrix. It holds a Spread, a byte for each column's zero point, and panels in which a word of
/// 32 bits has four terms of one column. With has_byte_dot(), the sum of each column follows.
struct ByteMatrix {
  /// How far the weights lie from their middle, which bounds the sums that they can give.
  struct alignas(64) Spread {
    static constexpr int kLevels = 4;

    std::int32_t centre = 0;
    /// Over all runs of 2, 4, 8 and 16 words: the most that the squared distances of the first or the last two bytes
    /// of each word add up to.
    std::int32_t squares[kLevels] = {};
  };

  Isa isa = Isa::scalar;
  int64_t depth = 0;
  int64_t columns = 0;

  /// In a column. They go in twos.
  int64_t words() const { return (depth + 7) / 8 * 2; }
  int64_t panel_width() const { return lanes(isa) * (has_32_registers(isa) ? 4 : 2); }
  int64_t panels() const { return (columns + panel_width() - 1) / panel_width(); }
  int64_t padded_columns() const { return panels() * panel_width(); }
  // In bytes.
  int64_t panels_offset() const { return int64_t{sizeof(Spread)} + (padded_columns() + 63) / 64 * 64; }
  int64_t sums_offset() const { return panels_offset() + padded_columns() * words() * 4; }
  int64_t packed_bytes() const { return sums_offset() + (has_byte_dot(isa) ? padded_columns() * 4 : 0); }

  /// Weights are packed as unsigned bytes, except for Arm's dot product, which takes this much off them.
  std::int32_t packing_offset() const { return isa == Isa::neon_dot ? 128 : 0; }

  /// Rows that dynamic_gemm() prepares together, and that pass over each panel before the next is read.
  int64_t block_rows() const;
  /// What a row takes as it is prepared.
  int64_t row_bytes() const { return (depth + 63) / 64 * 64; }
  /// What one call of dynamic_gemm() needs for up to so many rows.
  int64_t scratch_bytes(int64_t rows) const;
};

/// Bytes in any layout: element (k, column) is data[offsets[k] + column * column_step].
struct UnpackedBytes {
  const std::byte* data = nullptr;
  ElementType type = ElementType::i8;
  std::span<const std::int32_t> offsets;
  int64_t column_step = 0;
  /// Of the same type: none, one for all columns, or one for each.
  std::span<const std::byte> zero_points;
};

/// `packed` is aligned to 64 bytes.
void pack_bytes(const ByteMatrix& matrix, const UnpackedBytes& source, std::byte* packed);

/// output = activation((input - zero point) * (weights - theirs) * (scale * theirs) + bias + residual).
struct DynamicGemm {
  Rows<const std::byte> input;
  ElementType input_type = ElementType::u8;
  /// A row's terms lie in runs of equal length, which start here. A matrix has one, and a convolution one for each tap.
  std::span<const std::int32_t> runs;
  std::int32_t zero_point = 0;
  float scale = 1;
  ByteMatrix matrix;
  /// From pack_bytes().
  const std::byte* weights = nullptr;
  /// One for all columns, or one for each.
  std::span<const float> weight_scales;
  /// One for each column, or null.
  const float* bias = nullptr;
  Rows<float> output;
  Rows<const float> residual = {};
  /// Rows in a line of the three grids.
  int64_t width = 0;
  Activation activation = {};
};

/// Computes the given rows, counted along the lines, of the columns of the given panels. `scratch` is aligned to 64.
void dynamic_gemm(const DynamicGemm& problem, Range rows, Range panels, std::byte* scratch);

}  // namespace brink::kernels
