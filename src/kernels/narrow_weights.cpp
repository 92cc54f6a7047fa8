#include "kernels/narrow_weights.h"

#include <array>
#include <cstring>
#include <utility>

#include "kernels/elementwise.h"
#include "kernels/gemv.h"
#include "kernels/narrow_panels.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/narrow_weights.cpp"
#include <hwy/foreach_target.h>

#include "kernels/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

using Integers = hn::RebindToSigned<Tag>;

// An encoding is one of these: how a vector of it becomes floats, and which of a scale and a zero point then apply.

struct Halves {
  static constexpr int64_t kBytes = 2;
  static constexpr bool kScaled = false;
  static constexpr bool kShifted = false;

  static HWY_INLINE Vec load(const std::byte* from) { return load_f16(from); }
};

struct BrainFloats {
  static constexpr int64_t kBytes = 2;
  static constexpr bool kScaled = false;
  static constexpr bool kShifted = false;

  static HWY_INLINE Vec load(const std::byte* from) { return load_bf16(from); }
};

template <class Byte, bool kHasZeroPoints>
struct Bytes {
  static constexpr int64_t kBytes = 1;
  static constexpr bool kScaled = true;
  static constexpr bool kShifted = kHasZeroPoints;

  static HWY_INLINE Vec load(const std::byte* from) {
    return hn::ConvertTo(Tag(), load_promoted<Byte>(Integers(), from));
  }
};

/// The zero point comes off each weight: taken off the sum, it would cancel the sum's digits.
template <class Encoding>
HWY_INLINE Vec load_levels(const std::byte* from, Vec zero_points) {
  if constexpr (Encoding::kShifted) return Encoding::load(from) - zero_points;
  return Encoding::load(from);
}

template <class Encoding>
HWY_INLINE Vec load_weights(const std::byte* from, Vec scales, Vec zero_points) {
  if constexpr (Encoding::kScaled) return load_levels<Encoding>(from, zero_points) * scales;
  return Encoding::load(from);
}

/// The entry of a table by packed encoding.
size_t encoding_index(const NarrowMatrix& matrix) {
  return !is_scaled(matrix.type) ? static_cast<size_t>(matrix.type) : matrix.has_zero_points ? 3 : 2;
}

template <template <class, int> class Kernel, class Encoding>
constexpr auto by_vectors() {
  constexpr int kWidest = kHas32Registers ? 4 : 3;
  return std::array{Kernel<Encoding, 1>::kEntry, Kernel<Encoding, 2>::kEntry, Kernel<Encoding, 3>::kEntry,
                    Kernel<Encoding, kWidest>::kEntry};
}

/// A kernel's entries by encoding_index(), and then by a panel's vectors less one.
template <template <class, int> class Kernel>
constexpr std::array kByEncoding{by_vectors<Kernel, Halves>(), by_vectors<Kernel, BrainFloats>(),
                                 by_vectors<Kernel, Bytes<std::int8_t, false>>(),
                                 by_vectors<Kernel, Bytes<std::int8_t, true>>()};

/// Adds the term at `offset` of each row.
template <int kRows, int kVectors>
HWY_INLINE void add_products(const float* const (&input)[kRows], int64_t offset, const Vec (&weights)[kVectors],
                             Vec (&sums)[kRows * kVectors]) {
  BRINK_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Vec value = splat(input[r][offset]);
    BRINK_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r * kVectors + v] = fma(value, weights[v], sums[r * kVectors + v]);
  }
}

template <int kVectors, int kSums>
HWY_INLINE void store_tile(const Vec (&sums)[kSums], const NarrowTile& tile, int64_t columns) {
  BRINK_UNROLL
  for (int i = 0; i < kSums; ++i) {
    const int row = i / kVectors;
    if (row >= tile.rows) break;
    const int64_t at = tile.first_column + i % kVectors * kLanes;
    const int64_t count = i % kVectors == kVectors - 1 ? columns - at : kLanes;
    Vec result[] = {tile.residual != nullptr ? sums[i] + load(tile.residual[row] + at, count) : sums[i]};
    activate_if_cheap(tile.activation, result);
    store(result[0], tile.output[row] + at, count);
  }
}

template <class Encoding, int kVectors>
struct DecodingTile {
  static HWY_NOINLINE void multiply(const NarrowMatrix& matrix, const Gemm& problem, const NarrowTile& tile,
                                    Range terms, float* decoded) {
    const float* panel = problem.weights + tile.first_column * matrix.column_floats();
    const float* input[kDecodingRows];
    Vec sums[kDecodingRows * kVectors];
    BRINK_UNROLL
    for (int r = 0; r < kDecodingRows; ++r) input[r] = tile.input[r < tile.rows ? r : 0];
    BRINK_UNROLL
    for (int i = 0; i < kDecodingRows * kVectors; ++i) sums[i] = load(tile.biases + i % kVectors * kLanes);

    const std::int32_t* offsets = problem.offsets;
    for (int64_t k = terms.begin; k < terms.end;) {
      const NarrowBlock block(matrix, panel, kVectors * kLanes, k);
      Vec scales[kVectors];
      Vec zero_points[kVectors];
      BRINK_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        scales[v] = Encoding::kScaled ? load(block.scales + v * kLanes) : zero();
        zero_points[v] = Encoding::kShifted ? load(block.zero_points + v * kLanes) : zero();
      }
      const std::byte* from = block.weights;
      for (const int64_t end = std::min(block.end, terms.end); k < end; ++k) {
        Vec weights[kVectors];
        BRINK_UNROLL
        for (int v = 0; v < kVectors; ++v, from += kLanes * Encoding::kBytes, decoded += kLanes) {
          weights[v] = load_weights<Encoding>(from, scales[v], zero_points[v]);
          store(weights[v], decoded);
        }
        add_products(input, offsets[k], weights, sums);
      }
    }
    store_tile<kVectors>(sums, tile, problem.columns);
  }
  static constexpr auto kEntry = multiply;
};

void multiply_and_decode(const NarrowMatrix& matrix, const Gemm& problem, const NarrowTile& tile, int64_t width,
                         Range terms, float* decoded) {
  kByEncoding<DecodingTile>[encoding_index(matrix)][width / kLanes - 1](matrix, problem, tile, terms, decoded);
}

/// Terms that lie side by side in the input, in one turn of a tile's loop.
constexpr int64_t kTerms = 4;
/// How far a tile reads ahead. The processor's own prefetching stops at each page.
constexpr int64_t kPrefetchBytes = 2048;

/// For so few rows that no other tile follows.
template <class Encoding, int kVectors>
struct LoneTile {
  static constexpr int64_t kWidth = kVectors * kLanes;
  static constexpr int64_t kRowBytes = kWidth * Encoding::kBytes;

  template <int kRows>
  static HWY_INLINE void add_term(const float* const (&input)[kRows], int64_t offset, const std::byte* weights,
                                  const Vec (&zero_points)[kVectors], Vec (&sums)[kRows * kVectors]) {
    Vec row[kVectors];
    BRINK_UNROLL
    for (int v = 0; v < kVectors; ++v)
      row[v] = load_levels<Encoding>(weights + v * kLanes * Encoding::kBytes, zero_points[v]);
    add_products(input, offset, row, sums);
  }

  /// Adds one block's terms, from `k` on, to the totals. The scales apply to the block's sums.
  template <int kRows>
  static HWY_INLINE void add_block(const float* const (&input)[kRows], const std::int32_t* offsets, int64_t k,
                                   const NarrowBlock& block, Vec (&totals)[kRows * kVectors]) {
    constexpr int kSums = kRows * kVectors;
    // Two FMA units with a latency of 4 need 8 independent sums.
    constexpr int kSets = kSums <= 2 ? 4 : kSums <= 4 ? 2 : 1;
    Vec zero_points[kVectors];
    BRINK_UNROLL
    for (int v = 0; v < kVectors; ++v)
      zero_points[v] = Encoding::kShifted ? load(block.zero_points + v * kLanes) : zero();
    Vec sets[kSets][kSums];
    BRINK_UNROLL
    for (int i = 0; i < kSets * kSums; ++i) sets[i / kSums][i % kSums] = zero();

    const std::byte* weights = block.weights;
    for (; k + kTerms <= block.end; k += kTerms, weights += kTerms * kRowBytes) {
      const int64_t offset = offsets[k];
      BRINK_UNROLL
      for (int64_t line = 0; line < kTerms * kRowBytes; line += 64) __builtin_prefetch(weights + kPrefetchBytes + line);
      BRINK_UNROLL
      for (int term = 0; term < kTerms; ++term)
        add_term(input, offset + term, weights + term * kRowBytes, zero_points, sets[term % kSets]);
    }
    for (; k < block.end; ++k, weights += kRowBytes) add_term(input, offsets[k], weights, zero_points, sets[0]);

    BRINK_UNROLL
    for (int i = 0; i < kSums; ++i) {
      Vec sum = sets[0][i];
      BRINK_UNROLL
      for (int set = 1; set < kSets; ++set) sum = sum + sets[set][i];
      totals[i] = Encoding::kScaled ? fma(sum, load(block.scales + i % kVectors * kLanes), totals[i]) : totals[i] + sum;
    }
  }

  /// Returns false, and stores nothing, if a sum of integers is not finite: without their scales they overflow sooner.
  template <int kRows>
  static HWY_NOINLINE bool multiply(const NarrowMatrix& matrix, const Gemm& problem, const NarrowTile& tile) {
    constexpr int kSums = kRows * kVectors;
    const float* input[kRows];
    std::copy_n(tile.input, kRows, input);
    Vec totals[kSums];
    BRINK_UNROLL
    for (int i = 0; i < kSums; ++i) totals[i] = load(tile.biases + i % kVectors * kLanes);

    NarrowBlock block(matrix, tile.biases, kWidth, 0);  // They begin the panel.
    const int64_t block_rows = matrix.block_rows();
    const int64_t block_floats = matrix.block_floats() * kWidth;
    for (int64_t k = 0; k < matrix.depth; k += block_rows) {
      block.end = std::min(matrix.depth, k + block_rows);
      add_block(input, problem.offsets, k, block, totals);
      block.scales += block_floats;
      block.zero_points += block_floats;
      block.weights += block_floats * sizeof(float);
    }
    if constexpr (Encoding::kScaled) {
      BRINK_UNROLL
      for (const Vec& total : totals) {
        if (!hn::AllTrue(Tag(), hn::Lt(hn::Abs(total), splat(kInfinity)))) return false;
      }
    }
    store_tile<kVectors>(totals, tile, problem.columns);
    return true;
  }

  static constexpr std::array kEntry{multiply<1>, multiply<2>, multiply<3>, multiply<kDecodingRows>};
};

void multiply_few_rows(const NarrowMatrix& matrix, const Gemm& problem, Range rows, Range wanted) {
  std::array<const float*, kDecodingRows> input{};
  std::array<float*, kDecodingRows> output{};
  std::array<const float*, kDecodingRows> residual{};
  const bool adds = problem.residual.data != nullptr;
  for (int64_t i = 0; i < rows.size(); ++i) {
    const int64_t line = (rows.begin + i) / problem.width;
    const int64_t row = (rows.begin + i) % problem.width;
    input[i] = problem.input.at(line, row);
    output[i] = problem.output.at(line, row);
    if (adds) residual[i] = problem.residual.at(line, row);
  }
  NarrowTile tile{rows.size(), input.data(), output.data(), adds ? residual.data() : nullptr};
  tile.activation = problem.activation;
  const Panels panels(kLanes, kHas32Registers, problem.columns);
  const auto& tiles = kByEncoding<LoneTile>[encoding_index(matrix)];
  const int64_t column_floats = matrix.column_floats();
  for (int64_t panel = wanted.begin; panel < wanted.end; ++panel) {
    tile.first_column = panels.first_column(panel);
    tile.biases = problem.weights + tile.first_column * column_floats;
    if (tiles[panels.vectors(panel) - 1][rows.size() - 1](matrix, problem, tile)) continue;
    Gemm again = problem;
    if (!again.activation.is_cheap()) again.activation = {};
    gemm_of_decoded_panels(matrix, again, rows, {panel, panel + 1});
  }
  if (problem.activation.is_cheap()) return;
  activate_rows(matrix.isa, problem.activation, {output.data(), static_cast<size_t>(rows.size())},
                {panels.first_column(wanted.begin), std::min(panels.first_column(wanted.end), problem.columns)});
}

void narrow_gemm(const NarrowMatrix& matrix, const Gemm& problem, Range rows, Range panels) {
  const bool has_runs =
      problem.run >= problem.depth || (problem.run % kTerms == 0 && matrix.block_rows() % kTerms == 0);
  if (rows.size() > kDecodingRows || !has_runs) return gemm_of_decoded_panels(matrix, problem, rows, panels);
  if (rows.size() > 0) multiply_few_rows(matrix, problem, rows, panels);
}

template <class Encoding>
HWY_NOINLINE void decode_run_of(const NarrowRun& run, float* output) {
  const auto parameters = [&](const float* values, int64_t at, int64_t count) BRINK_INLINE_LAMBDA {
    return values == nullptr ? zero() : run.has_own_scales ? load(values + at, count) : splat(*values);
  };
  for_vectors(run.count, [&](int64_t at, int64_t count) BRINK_INLINE_LAMBDA {
    const std::byte* from = run.data + at * Encoding::kBytes;
    alignas(float) std::byte last[kLanes * Encoding::kBytes] = {};
    if (count < kLanes) from = static_cast<const std::byte*>(std::memcpy(last, from, count * Encoding::kBytes));
    store(load_weights<Encoding>(from, parameters(run.scales, at, count), parameters(run.zero_points, at, count)),
          output + at, count);
  });
}

void decode_run(const NarrowRun& run, float* output) {
  static constexpr std::array kByType{decode_run_of<Halves>, decode_run_of<BrainFloats>,
                                      decode_run_of<Bytes<std::int8_t, true>>,
                                      decode_run_of<Bytes<std::uint8_t, true>>};
  kByType[static_cast<size_t>(run.type)](run, output);
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

void multiply_and_decode(const NarrowMatrix& matrix, const Gemm& problem, const NarrowTile& tile, int64_t width,
                         Range terms, float* decoded) {
  BRINK_DISPATCH(matrix.isa, multiply_and_decode)(matrix, problem, tile, width, terms, decoded);
}

void narrow_gemm(const NarrowMatrix& matrix, const Gemm& problem, Range rows, Range panels) {
  const auto multiply = [&](Range some) { BRINK_DISPATCH(matrix.isa, narrow_gemm)(matrix, problem, rows, some); };
  if (is_scaled(matrix.type)) return multiply(panels);
  gemv_or(matrix.isa, problem, matrix.type == Narrow::f16 ? FloatWeights::f16 : FloatWeights::bf16,
          matrix.column_floats(), rows, panels, multiply);
}

void decode_run(Isa isa, const NarrowRun& run, float* output) { BRINK_DISPATCH(isa, decode_run)(run, output); }

}  // namespace brink::kernels
#endif
