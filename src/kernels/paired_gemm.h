#pragma once

#include <span>

#include "kernels/gemm.h"

// A matrix product with a third fewer multiplications, for processors that add in other units than they multiply in.
//
// Winograd's inner product of 1968 gets two terms from one multiplication and two additions:
//   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1,
// where the sum of all a0 a1 is found once for a row, and that of all b0 b1 once for a column. That keeps the adders
// and half of the multipliers busy, and the other half do every third term in the usual way.
//
// It is accurate only if a and b are about equally large. So the weights are scaled by row and by column to about 1,
// the inputs by the inverse, and then each row of inputs to about 1 as well; all by powers of two. The error is
// then relative to the typical term of the row and the column, and not to the result's own terms. The two agree unless
// the row's magnitude lies in so few inputs that they could all meet weights near zero. Such rows get plain sums.
namespace brink::kernels {

/// Whether this processor's units suit it. It gains only with AVX-512; the AVX2 kernel is there to be tested anywhere.
bool has_spare_adders();

/// The sizes of a paired product.
struct Pairing {
  /// Longer sums are cut into slices, so that a panel and its inputs stay in L2.
  static constexpr int64_t kMostDepth = 1152;

  /// Isa::avx512 or Isa::avx2.
  Isa isa = Isa::avx512;
  int64_t depth = 0;
  int64_t columns = 0;

  int64_t slices() const { return (depth + kMostDepth - 1) / kMostDepth; }
  /// Starts at a whole vector.
  Range slice(int64_t index) const;
  int64_t panels() const;
  int64_t packed_size() const;
  /// The floats that each thread needs for at most this many rows.
  int64_t scratch_size(int64_t rows) const;
  /// What it is expected to take, over what gemm() takes.
  double relative_time() const;
};

/// Whether each vector of a row's inputs lies together.
bool can_pair_inputs(std::span<const std::int32_t> offsets);
/// Whether the weights are finite, of ordinary size, and dense enough for most rows to be paired.
bool can_pair_weights(std::span<const float> weights);

/// From a matrix that pack_panels() packed.
void pack_pairs(const Pairing& pairing, const float* panels, float* packed);

/// As gemm(), with weights from pack_pairs() and the panels of Pairing.
void paired_gemm(Isa isa, const Gemm& problem, Range rows, Range panels, float* scratch);

}  // namespace brink::kernels
