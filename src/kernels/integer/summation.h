#pragma once

#include <algorithm>
#include <span>

#include "kernels/integer/levels.h"

namespace brink::kernels {

/// How the products for one output are added up. They go by words of 32 bits: each holds a few inputs, and is
/// multiplied with a word of as many weights.
///
/// Sums are exact. Where 32 bits might not hold one, it is cut into runs that they do hold, and weights of 16 bits are
/// cut into two bytes. The runs' sums are then added in f32, whose error is far below a step of any output.
struct Summation {
  /// A packed panel has a row of multipliers and one of biases. Then each run has a row for its sums to start from,
  /// which takes the input's zero point off, and a row for each word.
  static constexpr int64_t kHeaderRows = 2;

  /// Four bytes, which needs has_byte_dot(); or one or two i16.
  int64_t per_word = 2;
  int64_t words = 0;
  int64_t words_in_run = 1;
  bool splits_weights = false;

  int64_t runs_in_pass() const { return std::max<int64_t>(1, (words + words_in_run - 1) / words_in_run); }
  int64_t runs() const { return runs_in_pass() * (splits_weights ? 2 : 1); }
  /// Whether the run has the high bytes of split weights.
  bool is_high(int64_t run) const { return run >= runs_in_pass(); }
  Range words_of(int64_t run) const {
    const int64_t first = run % runs_in_pass() * words_in_run;
    return {first, std::min(words, first + words_in_run)};
  }
  int64_t packed_rows() const { return kHeaderRows + runs() + words * (splits_weights ? 2 : 1); }
};

/// The type of input that words of four bytes hold. Their weights are i8.
constexpr ElementType byte_dot_input(Isa isa) { return isa == Isa::neon_dot ? ElementType::i8 : ElementType::u8; }

/// Integer weights in any layout: slot k of a column is data[slots[k] + column * column_step], in elements.
struct UnpackedIntegers {
  /// For a place in a word whose input is not part of the sum.
  static constexpr std::int32_t kEmpty = INT32_MIN;

  const std::byte* data = nullptr;
  ElementType type = ElementType::i8;
  /// Summation::per_word for each word.
  std::span<const std::int32_t> slots;
  int64_t columns = 0;
  int64_t column_step = 0;
  /// Of the inputs as the words hold them.
  std::int32_t input_zero_point = 0;
  // By column. The result is sum * multiplier + bias, in steps of the output's scale.
  const std::int32_t* zero_points = nullptr;
  const float* multipliers = nullptr;
  const float* biases = nullptr;
};

/// The kernel that packed weights are for. In the depthwise ones a column is a channel, and a panel is one vector wide.
enum class PackedFor : std::uint8_t { gemm, depthwise_taps, depthwise_image };

/// Fills Summation::packed_rows() words for each of Panels::padded_columns().
void pack_integers(Isa isa, const Summation& summation, const UnpackedIntegers& matrix, PackedFor kernel,
                   std::int32_t* packed);

}  // namespace brink::kernels
