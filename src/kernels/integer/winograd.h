#pragma once

#include "kernels/integer/summation.h"
#include "kernels/winograd.h"

// Winograd's F(2x2, 3x3) on bytes, for sums that would otherwise go by pairs of i16. With the weights' transform
// doubled along each axis, every step is in whole numbers and gives exactly four times the direct sum.
namespace brink::kernels {

constexpr int64_t kLeastIntegerWinogradChannels = 16;
/// Sums may wrap around on the way, but the last must fit in 32 bits.
constexpr int64_t kMostIntegerWinogradChannels = INT32_MAX / (4 * 9 * 255 * 255);

/// For integer_gemm() at one point.
inline Summation point_summation(const Winograd& problem) {
  return {.per_word = 2, .words = (problem.input_channels + 1) / 2, .words_in_run = INT32_MAX};
}

/// A column of `matrix` is dense, by (input channel, y, x); its slots are not read. Writes one packed matrix for each
/// point.
void integer_winograd_weights(Isa isa, const Winograd& problem, const UnpackedIntegers& matrix, std::int32_t* packed);

// As winograd_input() and winograd_output(). The input's points are i16, and their products i32.
void integer_winograd_input(Isa isa, const Winograd& problem, Rows<const std::byte> input, const Levels& levels,
                            Range tiles, Rows<std::byte> points);
/// `weights` are those of any point, for their multipliers and biases.
void integer_winograd_output(Isa isa, const Winograd& problem, Rows<const std::byte> points, Range tiles,
                             const std::int32_t* weights, const Rounding& rounding, Rows<std::byte> output);

}  // namespace brink::kernels
