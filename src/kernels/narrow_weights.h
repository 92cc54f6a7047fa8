#pragma once

#include <cstddef>
#include <span>

#include "kernels/gemm.h"
#include "kernels/pack.h"

// Products with weights that stay in 16 or 8 bits. The arithmetic is in f32, and one packed form serves any number of
// rows. A few rows decode it in registers, and so take the time of reading it. With more, the first tile also stores
// what it has decoded, for the tiles of gemm() that follow.
namespace brink::kernels {

/// How a weight is stored. An integer stands for (itself - zero point) * scale.
enum class Narrow : std::uint8_t { f16, bf16, i8, u8 };

constexpr bool is_scaled(Narrow type) { return type == Narrow::i8 || type == Narrow::u8; }
constexpr int64_t bytes_of(Narrow type) { return is_scaled(type) ? 1 : 2; }

/// A matrix in any layout: element (k, column) is element offsets[k] + column * column_step of `data`.
struct UnpackedNarrowMatrix {
  const std::byte* data = nullptr;
  std::span<const std::int32_t> offsets;
  int64_t column_step = 0;
  /// One for each column, or null.
  const float* bias = nullptr;
  /// Those of a block of rows and a column are at block * scale_block_step + column * scale_column_step.
  const float* scales = nullptr;
  /// Null for zeros.
  const float* zero_points = nullptr;
  int64_t scale_block_step = 0;
  int64_t scale_column_step = 0;
};

/// The sizes of a packed matrix. It has the Panels of gemm(). Each is a row of biases, and then for each block its row
/// of scales, its row of zero points and its rows of weights. Bytes are packed as signed: 128 comes off unsigned ones
/// and their zero points.
struct NarrowMatrix {
  Isa isa = Isa::scalar;
  Narrow type = Narrow::f16;
  int64_t depth = 0;
  int64_t columns = 0;
  /// Rows that share their scales, or 0 for all.
  int64_t block = 0;
  /// False if they are all in the middle of the type's range, which saves an operation for each vector of weights.
  bool has_zero_points = false;

  int64_t block_rows() const { return block > 0 && block < depth ? block : std::max<int64_t>(1, depth); }
  int64_t parameter_rows() const { return !is_scaled(type) ? 0 : has_zero_points ? 2 : 1; }
  /// What a block takes for each column.
  int64_t block_floats() const { return parameter_rows() + (block_rows() * bytes_of(type) + 3) / 4; }
  int64_t column_floats() const { return 1 + (depth + block_rows() - 1) / block_rows() * block_floats(); }
  /// The room that it takes, in floats.
  int64_t packed_size() const { return Panels(isa, columns).padded_columns() * column_floats(); }
  /// What the weights, scales and zero points take of that.
  int64_t weight_bytes() const { return columns * (column_floats() - 1) * 4; }
};

void pack_narrow(const NarrowMatrix& matrix, const UnpackedNarrowMatrix& source, float* packed);
/// The weights of one column, as floats.
void unpack_column(const NarrowMatrix& matrix, const float* packed, int64_t column, float* output);

/// As gemm(), with weights from pack_narrow().
void narrow_gemm(const NarrowMatrix& matrix, const Gemm& problem, Range rows, Range panels);

/// Weights that lie side by side.
struct NarrowRun {
  Narrow type = Narrow::f16;
  const std::byte* data = nullptr;
  int64_t count = 0;
  const float* scales = nullptr;
  /// Null for zeros.
  const float* zero_points = nullptr;
  /// Whether each weight has its own scale and zero point, or the first are for all.
  bool has_own_scales = false;
};

void decode_run(Isa isa, const NarrowRun& run, float* output);

}  // namespace brink::kernels
