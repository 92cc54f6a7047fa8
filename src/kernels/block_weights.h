#pragma once

#include <cstddef>

#include "base/integers.h"
#include "kernels/activation.h"
#include "kernels/rows.h"

// Products with weights of 4 bits that have a scale for each column and block of terms. The arithmetic is in f32, or
// on inputs that are rounded to bytes with a scale for each block. Either way the weights are decoded in registers.
namespace brink::kernels {

/// The sizes of a packed matrix. It is a list of strips, each one vector wide, so a product reads it from end to end.
/// A strip is a vector of biases, and then for each block its scales, its zero points and its runs. A run has a vector
/// of words for each 8 terms. Byte b of a word has the code of term b in its low half, and of term 4 + b in its high.
struct BlockMatrix {
  enum class Parameters : std::uint8_t { f32, f16, bf16 };
  /// A block is a multiple of this, unless it is the only one.
  static constexpr int64_t kLeastRun = 16;
  /// The products of so many codes and bytes add up to two sums of 16 bits.
  static constexpr int64_t kMostRun = 32;
  static constexpr int64_t kMostTileRows = 8;

  /// It may have a dot product of bytes.
  Isa isa = Isa::scalar;
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t block = 0;
  bool rounds_input = false;
  /// 2 for codes of 8 bits, whose runs are there twice: the low halves, and then the high. Only with `rounds_input`.
  int64_t planes = 1;
  /// The type of the scales and zero points.
  Parameters parameters = Parameters::f32;
  /// Or else this one is for all.
  bool has_zero_points = false;
  float zero_point = 0;
  /// A product of one row leaves the caches to other data: the weights would be gone before they are read again.
  bool bypasses_caches = false;

  int64_t run() const { return block % kMostRun == 0 || block >= depth ? kMostRun : kLeastRun; }
  int64_t runs() const { return ceil_div(depth, run()); }
  int64_t block_runs() const { return ceil_div(block, run()); }
  int64_t parameter_bytes() const { return parameters == Parameters::f32 ? 4 : 2; }
  /// Of the weights, scales and zero points.
  int64_t column_bytes() const {
    return ceil_div(depth, block) * parameter_bytes() * (has_zero_points ? 2 : 1) + runs() * planes * run() / 2;
  }
  int64_t strips() const { return ceil_div(columns, lanes(isa)); }
  int64_t strip_bytes() const { return (4 + column_bytes()) * lanes(isa); }
  /// The room for one row of stage_rows(): for each run its floats, or its bytes with their scale and their sum.
  int64_t staged_floats() const { return runs() * (rounds_input ? kMostRun / 4 + 2 : kMostRun); }
};

/// Integers in any layout. The one of a term and a column is element term * term_step + column * column_step.
struct UnpackedBlockMatrix {
  const std::byte* data = nullptr;
  /// 4 for two in a byte, the first in its low half; or 8, of which one plane takes the low half.
  int element_bits = 4;
  // An element stands for ((itself ^ flip) - offset - zero point) * scale.
  int flip = 0;
  int offset = 0;
  int64_t term_step = 0;
  int64_t column_step = 0;
  /// Those of a block and a column are at block * scale_block_step + column * scale_column_step.
  const float* scales = nullptr;
  /// Null for zeros.
  const float* zero_points = nullptr;
  int64_t scale_block_step = 0;
  int64_t scale_column_step = 0;
  /// One for each column, or null.
  const float* bias = nullptr;
};

/// `sizes`, with the narrowest parameters that hold those of the source exactly.
BlockMatrix with_parameters_for(BlockMatrix sizes, const UnpackedBlockMatrix& source);
/// `packed` has room for all the strips.
void pack_blocks(const BlockMatrix& matrix, const UnpackedBlockMatrix& source, std::byte* packed);
/// The weights of one column, as floats.
void unpack_column(const BlockMatrix& matrix, const std::byte* packed, int64_t column, float* output);

/// Lays some dense rows out in tiles. `rows` starts at a multiple of kMostTileRows, and ends at one or at the last row.
///
/// A block is rounded as ONNX Runtime does it: to the nearest multiple of its largest magnitude over 127. One that
/// holds an infinity or a NaN makes its row's results NaN.
void stage_rows(const BlockMatrix& matrix, const float* input, Range rows, float* staged);

/// output = activation(input * weights + bias + residual), on dense rows.
struct BlockGemm {
  const float* staged = nullptr;
  const std::byte* weights = nullptr;
  float* output = nullptr;
  /// Null if there is nothing to add.
  const float* residual = nullptr;
  Activation activation = {};
};

/// `rows` is as for stage_rows().
void block_gemm(const BlockMatrix& matrix, const BlockGemm& problem, Range rows, Range strips);

/// Lays some strips of one plane out as pack_panels() would. For many rows in f32, gemm() on that is the faster.
void decode_strips(const BlockMatrix& matrix, const std::byte* weights, Range strips, float* packed);

}  // namespace brink::kernels
