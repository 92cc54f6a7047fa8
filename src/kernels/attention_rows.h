#pragma once

#include <span>

#include "kernels/attention.h"

// What the two kernels of attention share: where a row's operands lie, and which keys it needs.
namespace brink::kernels {

/// One query of one head.
struct AttentionRow {
  const float* query;
  float* output;
  const float* bias;
  const std::uint8_t* keep;
  /// The keys that lie within its bounds.
  Range seen;
};

/// Fills `rows` from row `first` on.
void locate_rows(const Attention& problem, int64_t first, std::span<AttentionRow> rows);
/// Whether bias and keep are the same for all the rows.
bool share_masks(std::span<const AttentionRow> rows);

/// The keys, less those at either end that are masked so deeply that they weigh nothing in any of the rows.
Range keys_in_sight(const Attention& problem, std::span<const AttentionRow> rows);
/// Whether the other keys matter after all, to a row whose largest score in sight is this: a row that is masked
/// throughout by a finite number spreads its weight over all of them.
bool needs_all_keys(const Attention& problem, Range sight, float largest);

/// Whether a row whose weights add up to `total` gives zeros.
inline bool is_zeroed(const Attention& problem, float total) {
  return total == 0 ? problem.zeroes_masked_rows || problem.key_count == 0 : problem.zeroes_nan_rows && !(total > 0);
}

/// Asks for a row that will soon be read. It need not exist.
[[gnu::always_inline]] inline void prefetch_row(const HeadMatrices<const float>& matrix, int64_t row, int64_t size) {
  constexpr int64_t kLineFloats = 16;
  const auto start = reinterpret_cast<std::uintptr_t>(matrix.data) + row * matrix.row_step * sizeof(float);
  for (int64_t i = 0; i < size; i += kLineFloats)
    __builtin_prefetch(reinterpret_cast<const void*>(start + i * sizeof(float)));
}

/// Turns the products with `keys` into scores. `products` starts at the first of them.
void mask_row(const Attention& problem, const AttentionRow& row, Range keys, float* products);

/// Up to this many rows, lanes full of queries would mostly be idle.
inline constexpr int64_t kFewRows = 4;
/// For keys and values whose rows are contiguous, and at least a vector long.
void attend_few(Isa isa, const Attention& problem, std::span<const AttentionRow> rows, float* scratch);

}  // namespace brink::kernels
