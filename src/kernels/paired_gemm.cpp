#include "kernels/paired_gemm.h"

#include <array>
#include <bit>
#include <cmath>
#include <utility>
#include <vector>
#include "base/errors.h"
#include "kernels/elementwise.h"
#include "kernels/pack.h"
#include "kernels/targets.h"

#ifndef BRINK_PAIRED_LAYOUT
#define BRINK_PAIRED_LAYOUT
namespace brink::kernels {
namespace {

constexpr int64_t kPairedLanes = 16;
constexpr int64_t kPairedTileRows = 6;
constexpr int64_t kMostPairedRows = 126;
/// Between the rows of scaled inputs: an odd number of cache lines, so that they fall in different sets.
constexpr int64_t kScaledRowStep = Pairing::kMostDepth + kPairedLanes;

Panels paired_panels(const Pairing& pairing) { return Panels::at_most(3, lanes(pairing.isa), pairing.columns); }

/// A packed slice is the factors of its inputs, the spread that a row needs, and then its panels. Each panel has three
/// rows (factors, the sums' first values, biases) and then, for each j below third(), the rows j, j + third() and j + 2
/// third() of the weights.
struct SliceLayout {
  static constexpr int64_t kHeaderRows = 3;
  int64_t depth;

  int64_t third() const { return (depth + 2) / 3; }
  int64_t factors() const { return (3 * third() + kPairedLanes - 1) / kPairedLanes * kPairedLanes; }
  int64_t first_panel() const { return factors() + kPairedLanes; }
  int64_t panel_rows() const { return kHeaderRows + 3 * third(); }
  int64_t size(const Panels& panels) const { return first_panel() + panel_rows() * panels.padded_columns(); }
};

}  // namespace
}  // namespace brink::kernels
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/paired_gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

constexpr Isa kIsa = HWY_TARGET == HWY_AVX3 ? Isa::avx512 : Isa::avx2;

/// A scaled weight below this is near zero.
constexpr float kSmallWeight = 1.0F / 256;

/// A power of two near the square root.
HWY_INLINE float rough_root(float square) {
  return std::bit_cast<float>(((std::bit_cast<std::uint32_t>(square) >> 24) + 64) << 23);
}

/// The weights of a slice, as they were packed for gemm().
struct PlainWeights {
  /// For each vector of columns: its first row, and the step to the next.
  std::vector<std::pair<const float*, int64_t>> vectors;
  Range rows;

  Vec at(int64_t k, size_t vector) const {
    return load(vectors[vector].first + (rows.begin + k) * vectors[vector].second);
  }
};

/// Finds factors for the rows and the columns that leave the weights about 1 in each of both.
void balance(const PlainWeights& weights, int64_t columns, float* row_factors, std::vector<float>& column_factors) {
  const auto factor_of = [](float sum, int64_t count) {
    return rough_root(std::max(sum / static_cast<float>(count), 1e-30F));
  };
  const int64_t depth = weights.rows.size();
  std::vector<float> inverses(column_factors.size(), 1);
  std::vector<float> squares(column_factors.size());
  for (int round = 0; round < 2; ++round) {
    std::fill(squares.begin(), squares.end(), 0.0F);
    for (int64_t k = 0; k < depth; ++k) {
      Vec sum = zero();
      for (size_t v = 0; v < weights.vectors.size(); ++v) {
        const Vec weight = weights.at(k, v) * load(&inverses[v * kLanes]);
        sum = fma(weight, weight, sum);
      }
      row_factors[k] = factor_of(sum_of_lanes(sum), columns);
      const Vec inverse = splat(1 / row_factors[k]);
      for (size_t v = 0; v < weights.vectors.size(); ++v) {
        const Vec weight = weights.at(k, v) * inverse;
        store(fma(weight, weight, load(&squares[v * kLanes])), &squares[v * kLanes]);
      }
    }
    for (size_t c = 0; c < squares.size(); ++c) inverses[c] = 1 / (column_factors[c] = factor_of(squares[c], depth));
  }
}

void pack_pairs(const Pairing& pairing, const float* plain, float* packed) {
  const Panels from(kLanes, kHas32Registers, pairing.columns);
  const Panels to = paired_panels(pairing);
  PlainWeights weights;
  for (int64_t panel = 0; panel < from.count(); ++panel) {
    const float* start = plain + from.first_column(panel) * (pairing.depth + 1) + from.width(panel);
    for (int64_t v = 0; v < from.vectors(panel); ++v)
      weights.vectors.emplace_back(start + v * kLanes, from.width(panel));
  }
  std::vector<float> column_factors(to.padded_columns());
  for (int64_t index = 0; index < pairing.slices(); ++index) {
    weights.rows = pairing.slice(index);
    const SliceLayout slice{weights.rows.size()};
    float* factors = packed;
    std::fill_n(factors, slice.first_panel(), 0.0F);
    balance(weights, pairing.columns, factors, column_factors);
    // Inputs are often all positive. With every other pair's sign turned, their products do not pile up.
    for (int64_t k = 0; k < slice.third(); k += 2) factors[k] = -factors[k];

    Vec most_small = splat(4);
    for (int64_t panel = 0; panel < to.count(); ++panel) {
      const int64_t width = to.width(panel);
      for (int64_t column = to.first_column(panel), v = 0; v < to.vectors(panel); ++v, column += kLanes) {
        float* header = packed + slice.first_panel() + to.first_column(panel) * slice.panel_rows() + v * kLanes;
        float* row = header + SliceLayout::kHeaderRows * width;
        const Vec inverse = splat(1) / load(&column_factors[column]);
        Vec products = zero();
        Vec small = splat(static_cast<float>(slice.depth));
        Vec largest = zero();
        for (int64_t j = 0; j < slice.third(); ++j) {
          Vec scaled[3];
          for (int64_t i = 0, k = j; i < 3; ++i, k += slice.third(), row += width) {
            scaled[i] = k < slice.depth ? weights.at(k, column / kLanes) * splat(1 / factors[k]) * inverse : zero();
            store(scaled[i], row);
            small = small - hn::IfThenElseZero(hn::Ge(hn::Abs(scaled[i]), splat(kSmallWeight)), splat(1));
            largest = hn::Max(largest, hn::Abs(scaled[i]));
          }
          products = fma(scaled[0], scaled[1], products);
        }
        // A factor of zero makes a column of zeros exact.
        const auto is_used = hn::Gt(largest, zero());
        most_small = hn::Max(most_small, hn::IfThenElseZero(is_used, small));
        store(hn::IfThenElseZero(is_used, load(&column_factors[column])), header);
        store(hn::Neg(products), header + width);
        store(index == 0 ? weights.at(-1, column / kLanes) : zero(), header + 2 * width);
      }
    }
    // Any n inputs hold at most sqrt(n) times the row's length, so this leaves a third of its magnitude to the others.
    factors[slice.factors()] = 1.5F * std::sqrt(hn::GetLane(hn::MaxOfLanes(Tag(), most_small)));
    packed += slice.size(to);
  }
}

struct Row {
  const float* input;
  const float* residual;
  float* output;
  /// What its scaled inputs must be multiplied by, and the sum of their a0 a1.
  float factor;
  float products;
};

/// Writes the inputs of a tile's rows, times their factors. Returns false if a row cannot be paired: its magnitude lies
/// in a few inputs, or they are all zero, not finite, or too large or small to square.
bool scale_rows(std::span<Row> rows, const std::int32_t* offsets, const SliceLayout slice, const float* factors,
                float* scaled) {
  const int64_t padded = slice.factors();
  const float least_spread = factors[padded];
  float* to = scaled;
  for (Row& row : rows) {
    const float* input = row.input;
    Vec squares[2] = {zero(), zero()};
    Vec magnitudes = zero();
    for (int64_t k = padded - kPairedLanes; k < padded; k += kLanes) store(zero(), to + k);
    for_vectors(slice.depth, [&](int64_t k, int64_t count) BRINK_INLINE_LAMBDA {
      const Vec value = load(input + offsets[k], count) * load(factors + k);
      squares[0] = std::exchange(squares[1], fma(value, value, squares[0]));
      magnitudes = magnitudes + hn::Abs(value);
      store(value, to + k);
    });
    const float sum = sum_of_lanes(squares[0] + squares[1]);
    const float square = sum / static_cast<float>(slice.depth);
    const float spread = sum_of_lanes(magnitudes) / least_spread;
    if (!(square > 1e-30F && square < 1e30F && spread * spread >= sum)) return false;
    row.factor = rough_root(square);
    to += kScaledRowStep;
  }
  to = scaled;
  for (Row& row : rows) {
    const Vec inverse = splat(1 / row.factor);
    Vec products = zero();
    for_vectors(slice.third(), [&](int64_t j, int64_t count) BRINK_INLINE_LAMBDA {
      products = fma(load(to + j, count), load(to + slice.third() + j, count), products);
    });
    row.products = sum_of_lanes(products * inverse * inverse);
    for (int64_t k = 0; k < padded; k += kLanes) store(load(to + k) * inverse, to + k);
    to += kScaledRowStep;
  }
  return true;
}

/// Writes them as they are, for plain sums.
void copy_rows(std::span<const Row> rows, const std::int32_t* offsets, const SliceLayout slice, float* to) {
  for (const Row& row : rows) {
    for_vectors(slice.depth, [&](int64_t k, int64_t count)
                                 BRINK_INLINE_LAMBDA { store(load(row.input + offsets[k], count), to + k); });
    std::fill(to + slice.depth, to + 3 * slice.third(), 0.0F);
    to += kScaledRowStep;
  }
}

struct Panel {
  /// Those of the inputs.
  const float* factors;
  const float* header;
  int64_t third;
  int64_t first_column;
  /// Columns from the panel's last vector to the end of the matrix.
  int64_t last_count;
  Activation activation;
  const char* prefetch;
  int64_t prefetch_step;
};

/// In assembly, since the sums, weights, inputs and two terms take every register, and any other order spills.
HWY_INLINE void add_three_terms(Vec& sum, const Vec (&a)[3], Vec b0, Vec b1, Vec b2) {
#if HWY_TARGET == HWY_AVX2
  sum = fma(a[2], b2, fma(a[0] + b1, a[1] + b0, sum));
#else
  __m512 left;
  __m512 right;
  asm volatile(
      "vaddps %3, %7, %1\n\t"
      "vaddps %4, %6, %2\n\t"
      "vfmadd231ps %1, %2, %0\n\t"
      "vfmadd231ps %5, %8, %0"
      : "+v"(sum.raw), "=&v"(left), "=&v"(right)
      : "v"(a[0].raw), "v"(a[1].raw), "v"(a[2].raw), "v"(b0.raw), "v"(b1.raw), "v"(b2.raw));
#endif
}

template <int kRows, int kVectors, bool kPairs>
HWY_NOINLINE void tile(const Row* rows, const float* scaled, Panel& panel) {
  constexpr int kSums = kRows * kVectors;
  constexpr int64_t kWidth = kVectors * kLanes;
  Vec sums[kSums];
  BRINK_UNROLL
  for (int i = 0; i < kSums; ++i) {
    sums[i] =
        kPairs ? load(panel.header + kWidth + i % kVectors * kLanes) - splat(rows[i / kVectors].products) : zero();
  }
  const float* weights = panel.header + SliceLayout::kHeaderRows * kWidth;
  const char* prefetch = panel.prefetch;
  const int64_t prefetch_step = panel.prefetch_step;
  const float* thirds[3] = {scaled, scaled + panel.third, scaled + 2 * panel.third};
  for (int64_t j = 0, end = panel.third; j < end; ++j, weights += 3 * kWidth, prefetch += prefetch_step) {
    Vec b[3 * kVectors];
    BRINK_UNROLL
    for (int i = 0; i < 3 * kVectors; ++i) {
      b[i] = load(weights + i * kLanes);
      // Plain sums take the weights as they were, so that they overflow only where the direct ones do.
      if constexpr (!kPairs) {
        b[i] = b[i] * splat(panel.factors[j + i / kVectors * end]) * load(panel.header + i % kVectors * kLanes);
      }
    }
    BRINK_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const int64_t at = r * kScaledRowStep + j;
      const Vec a[3] = {splat(thirds[0][at]), splat(thirds[1][at]), splat(thirds[2][at])};
      BRINK_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        Vec& sum = sums[r * kVectors + v];
        if constexpr (kPairs) {
          add_three_terms(sum, a, b[v], b[kVectors + v], b[2 * kVectors + v]);
        } else {
          sum = fma(a[2], b[2 * kVectors + v], fma(a[1], b[kVectors + v], fma(a[0], b[v], sum)));
        }
      }
    }
    __builtin_prefetch(prefetch, 0, 2);
  }
  panel.prefetch = prefetch;

  const int64_t column = panel.first_column;
  const int64_t last_count = panel.last_count;
  BRINK_UNROLL
  for (int i = 0; i < kSums; ++i) {
    const float* header = panel.header + i % kVectors * kLanes;
    const Vec bias = load(header + 2 * kWidth);
    sums[i] = kPairs ? fma(sums[i] * splat(rows[i / kVectors].factor), load(header), bias) : sums[i] + bias;
  }
  if (rows[0].residual != nullptr) {
    BRINK_UNROLL
    for (int i = 0; i < kSums; ++i) {
      const float* from = rows[i / kVectors].residual + column + i % kVectors * kLanes;
      sums[i] = sums[i] + load(from, i % kVectors == kVectors - 1 ? last_count : kLanes);
    }
  }
  activate_if_cheap(panel.activation, sums);
  BRINK_UNROLL
  for (int r = 0; r < kRows; ++r) {
    float* to = rows[r].output + column;
    BRINK_UNROLL
    for (int v = 0; v < kVectors; ++v)
      store(sums[r * kVectors + v], to + v * kLanes, v == kVectors - 1 ? last_count : kLanes);
  }
}

using Tile = void (*)(const Row*, const float*, Panel&);

/// By height.
template <int kVectors, bool kPairs>
constexpr std::array<Tile, kPairedTileRows + 1> kTiles{nullptr,
                                                       tile<1, kVectors, kPairs>,
                                                       tile<2, kVectors, kPairs>,
                                                       tile<3, kVectors, kPairs>,
                                                       tile<4, kVectors, kPairs>,
                                                       tile<5, kVectors, kPairs>,
                                                       tile<6, kVectors, kPairs>};

/// A thin last tile would waste its pass over the panel, so the last two share their rows.
int64_t tile_height(int64_t rows_left) {
  return rows_left >= 2 * kPairedTileRows ? kPairedTileRows
         : rows_left > kPairedTileRows    ? (rows_left + 1) / 2
                                          : rows_left;
}

void multiply_block(const Gemm& problem, std::span<Row> rows, Range wanted, float* scratch) {
  const Pairing pairing{kIsa, problem.depth, problem.columns};
  const Panels panels = paired_panels(pairing);
  const float* packed = problem.weights;
  for (int64_t index = 0; index < pairing.slices(); ++index) {
    const Range terms = pairing.slice(index);
    const SliceLayout slice{terms.size()};
    struct {
      int64_t height;
      bool is_paired;
    } plan[kMostPairedRows / kPairedTileRows];
    int64_t count = 0;
    for (int64_t row = 0; row < std::ssize(rows); row += plan[count++].height) {
      const std::span<Row> some = rows.subspan(row, tile_height(std::ssize(rows) - row));
      float* inputs = scratch + row * kScaledRowStep;
      plan[count] = {std::ssize(some), scale_rows(some, problem.offsets + terms.begin, slice, packed, inputs)};
      if (!plan[count].is_paired) copy_rows(some, problem.offsets + terms.begin, slice, inputs);
    }
    for (int64_t at = wanted.begin; at < wanted.end; ++at) {
      const int64_t first = panels.first_column(at);
      const int64_t width = panels.width(at);
      const float* header = packed + slice.first_panel() + first * slice.panel_rows();
      Panel panel{packed,
                  header,
                  slice.third(),
                  first,
                  problem.columns - (first + width - kLanes),
                  index + 1 == pairing.slices() ? problem.activation : Activation{},
                  reinterpret_cast<const char*>(header + width * slice.panel_rows()),
                  std::min<int64_t>(64, 3 * width * 4 / count + 2)};
      const auto& paired = panels.vectors(at) == 3 ? kTiles<3, true> : kTiles<2, true>;
      const auto& plain = panels.vectors(at) == 3 ? kTiles<3, false> : kTiles<2, false>;
      for (int64_t i = 0, row = 0; i < count; row += plan[i++].height)
        (plan[i].is_paired ? paired : plain)[plan[i].height](&rows[row], scratch + row * kScaledRowStep, panel);
    }
    for (Row& row : rows) row.residual = row.output;
    packed += slice.size(panels);
  }
}

void paired_gemm(const Gemm& problem, Range rows, Range wanted, float* scratch) {
  const Panels panels = paired_panels({kIsa, problem.depth, problem.columns});
  const Range columns{panels.first_column(wanted.begin), std::min(panels.first_column(wanted.end), problem.columns)};
  const int64_t blocks = (rows.size() + kMostPairedRows - 7) / (kMostPairedRows - 6);
  const Range tiles{0, (rows.size() + kPairedTileRows - 1) / kPairedTileRows};
  std::array<Row, kMostPairedRows> block;
  int64_t line = rows.begin / problem.width;
  int64_t row = rows.begin % problem.width;
  for (int64_t index = 0; index < blocks; ++index) {
    const Range some = tiles.part(index, blocks);
    const size_t count = std::min(rows.size(), some.end * kPairedTileRows) - some.begin * kPairedTileRows;
    std::array<float*, kMostPairedRows> outputs;
    for (size_t i = 0; i < count; ++i) {
      outputs[i] = problem.output.at(line, row);
      block[i].input = problem.input.at(line, row);
      block[i].residual = problem.residual.data != nullptr ? problem.residual.at(line, row) : nullptr;
      block[i].output = outputs[i];
      if (++row == problem.width) {
        row = 0;
        ++line;
      }
    }
    multiply_block(problem, {block.data(), count}, wanted, scratch);
    if (!problem.activation.is_cheap()) activate_rows(kIsa, problem.activation, {outputs.data(), count}, columns);
  }
}

#else

[[maybe_unused]] void pack_pairs(const Pairing&, const float*, float*) { throw InternalError("pairing needs AVX2"); }
[[maybe_unused]] void paired_gemm(const Gemm&, Range, Range, float*) { throw InternalError("pairing needs AVX2"); }

#endif

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

bool has_spare_adders() {
#if HWY_ARCH_X86
  return __builtin_cpu_is("amd") && best_isa() >= Isa::avx512;
#else
  return false;
#endif
}

Range Pairing::slice(int64_t index) const {
  const Range vectors = Range{0, (depth + kPairedLanes - 1) / kPairedLanes}.part(index, slices());
  return {vectors.begin * kPairedLanes, std::min(depth, vectors.end * kPairedLanes)};
}

int64_t Pairing::panels() const { return paired_panels(*this).count(); }

int64_t Pairing::packed_size() const {
  int64_t size = 0;
  for (int64_t index = 0; index < slices(); ++index)
    size += SliceLayout{slice(index).size()}.size(paired_panels(*this));
  return size;
}

int64_t Pairing::scratch_size(int64_t rows) const { return std::min(rows, kMostPairedRows) * kScaledRowStep; }

double Pairing::relative_time() const {
  // In cycles for a row, fitted on a Zen 5.
  const auto vectors = static_cast<double>(paired_panels(*this).padded_columns()) / static_cast<double>(lanes(isa));
  const auto terms = static_cast<double>(depth);
  if (vectors < 2) return HUGE_VAL;
  return (vectors * (terms * 0.355 + 5) + terms * 0.28 + 35) / (vectors * (terms + 4) / 2);
}

bool can_pair_inputs(std::span<const std::int32_t> offsets) {
  for (size_t k = 0; k < offsets.size(); ++k) {
    if (k % kPairedLanes != 0 && offsets[k] - 1 != offsets[k - 1]) return false;
  }
  return true;
}

bool can_pair_weights(std::span<const float> weights) {
  // The bits of magnitudes are in their order, with infinity and NaN on top.
  using Bits = std::int32_t __attribute__((vector_size(16)));
  constexpr auto kLeast = std::bit_cast<std::int32_t>(1e-8F);
  constexpr auto kMost = std::bit_cast<std::int32_t>(1e8F);
  if (weights.size() < 4 || weights.size() > INT32_MAX) return false;
  Bits ordinary{};
  Bits excessive{};
  for (size_t next = 0; next < weights.size(); next += 4) {
    Bits bits;
    std::memcpy(&bits, &weights[std::min(next, weights.size() - 4)], sizeof bits);
    bits &= INT32_MAX;
    ordinary -= bits > kLeast;
    excessive |= bits > kMost;
  }
  return (excessive[0] | excessive[1] | excessive[2] | excessive[3]) == 0 &&
         ordinary[0] + ordinary[1] + ordinary[2] + ordinary[3] >= std::ssize(weights) * 15 / 16;
}

void pack_pairs(const Pairing& pairing, const float* panels, float* packed) {
  BRINK_DISPATCH(pairing.isa, pack_pairs)(pairing, panels, packed);
}

void paired_gemm(Isa isa, const Gemm& problem, Range rows, Range panels, float* scratch) {
  BRINK_DISPATCH(isa, paired_gemm)(problem, rows, panels, scratch);
}

}  // namespace brink::kernels
#endif
