#include "kernels/gemm.h"

#include <array>
#include <numeric>
#include <utility>
#include "base/integers.h"
#include "kernels/elementwise.h"
#include "kernels/gemv.h"
#include "kernels/narrow_panels.h"
#include "kernels/pack.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

/// Rows whose pointers are worked out together, and that pass over each panel before the next is read.
constexpr int64_t kMostBlockRows = 120;

/// Rows of a tile by its width in vectors: the accumulators, the panel's row and one input fill the registers.
/// No more than 8, which is what is left of x86's general registers for row pointers.
constexpr std::array<int, 5> kTileRows = kHas32Registers ? std::array{0, 8, 8, 8, 6} : std::array{0, 8, 6, 4, 0};

/// AVX2's tiles are small, so the instructions around the arithmetic count, above all on a core that runs two threads.
/// Its processors also have the smallest L2 caches.
constexpr bool kIsAvx2 = HWY_TARGET == HWY_AVX2;
/// Terms in one turn of the loop over a run.
constexpr int64_t kRunStep = 4;

struct Block {
  std::array<const float*, kMostBlockRows> input;
  std::array<float*, kMostBlockRows> output;
  std::array<const float*, kMostBlockRows> residual;
};

/// Some terms of the sums of one panel.
struct Panel {
  /// The sums' first values.
  const float* biases;
  const float* weights;
  const std::int32_t* offsets;
  int64_t depth;
  /// What is left of the run of the first term. 0 if every offset must be read.
  int64_t first_run;
  /// By the block's rows; null if there is nothing to add.
  const float* const* residual;
  Activation activation;
  int64_t first_column;
  /// Columns from the panel's last vector to the end of the matrix.
  int64_t last_count;
  /// The tiles of a panel fetch the next one between them, so that weights stream from memory behind the arithmetic.
  const char* prefetch;
  int64_t prefetch_step;
  /// What one of the next panel's weights takes.
  int64_t weight_bytes;
};

/// The longest slice of narrow weights. Decoded, it takes up to 96 KiB of the stack.
constexpr int64_t kDecodedTerms = kIsAvx2 ? 768 : 384;

/// For weights that are not floats.
struct Decoding {
  const NarrowMatrix& matrix;
  /// For kDecodedTerms rows of a panel.
  float* scratch;
};

/// Adds the term at `offset + kTerm` of each row.
template <int kRows, int kVectors, int kTerm = 0>
HWY_INLINE void accumulate(const float* const (&input)[kRows], int64_t offset, const float* weights,
                           Vec (&sums)[kRows * kVectors]) {
  Vec row[kVectors];
  BRINK_UNROLL
  for (int v = 0; v < kVectors; ++v) row[v] = load(weights + v * kLanes);
  BRINK_UNROLL
  for (int r = 0; r < kRows; ++r) {
#if HWY_TARGET == HWY_AVX2
    // The tile fills up to 15 of the 16 registers, and the compiler's own unrolled loop spills sums.
    if constexpr (kVectors == 2 && kRows > 3) {
      __m256 left = sums[2 * r].raw;
      __m256 right = sums[2 * r + 1].raw;
      asm volatile(
          "vbroadcastss %c[term](%[row], %[offset], 4), %%ymm15\n"
          "vfmadd231ps %[left_weights], %%ymm15, %[left]\n"
          "vfmadd231ps %[right_weights], %%ymm15, %[right]"
          : [left] "+x"(left), [right] "+x"(right)
          : [row] "r"(input[r]), [offset] "r"(offset), [term] "i"(kTerm * sizeof(float)),
            [left_weights] "x"(__m256{row[0].raw}), [right_weights] "x"(__m256{row[1].raw})
          : "xmm15");
      sums[2 * r].raw = left;
      sums[2 * r + 1].raw = right;
      continue;
    }
#endif
    const Vec value = splat(input[r][offset + kTerm]);
    BRINK_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r * kVectors + v] = fma(value, row[v], sums[r * kVectors + v]);
  }
}

/// Adds kRunStep terms that lie side by side.
template <int kRows, int kVectors, int kTerm = 0>
HWY_INLINE void accumulate_run(const float* const (&input)[kRows], int64_t offset, const float* weights,
                               Vec (&sums)[kRows * kVectors]) {
  if constexpr (kTerm < kRunStep) {
    accumulate<kRows, kVectors, kTerm>(input, offset, weights + kTerm * kVectors * kLanes, sums);
    accumulate_run<kRows, kVectors, kTerm + 1>(input, offset, weights, sums);
  }
}

template <int kRows, int kVectors>
HWY_INLINE void tile(const Gemm& problem, const Block& block, int64_t first_row, Panel& panel) {
  constexpr int kSums = kRows * kVectors;
  constexpr int64_t kWidth = kVectors * kLanes;
  // Two FMA units with a latency of 4 need 8 independent sums, so a small tile keeps several sets and adds them up.
  constexpr int kSets = kSums <= 3 ? 4 : kSums <= 6 ? 2 : 1;
  // A large tile gains nothing from unrolling, and the compiler would spill its sums.
  constexpr int kUnroll = kSums > 16 ? 1 : kSets < 2 ? 2 : kSets;

  const float* input[kRows];
  BRINK_UNROLL
  for (int r = 0; r < kRows; ++r) input[r] = block.input[first_row + r];
  Vec sets[kSets][kSums];
  BRINK_UNROLL
  for (int i = 0; i < kSets * kSums; ++i)
    sets[i / kSums][i % kSums] = i < kSums ? load(panel.biases + i % kVectors * kLanes) : zero();
  Vec(&sums)[kSums] = sets[0];

  const float* weights = panel.weights;
  const std::int32_t* offset = panel.offsets;
  const char* prefetch = panel.prefetch;
  if constexpr (kIsAvx2 && kSets == 1 && kVectors == 2) {
    const auto* end = offset + (panel.first_run > 0 ? panel.depth / kRunStep * kRunStep : 0);
    const int64_t prefetch_step = std::min<int64_t>(64, kRunStep * panel.prefetch_step);
    for (int64_t run = panel.first_run; offset != end; offset += run, run = problem.run) {
      run = std::min(run, end - offset);
      for (int64_t at = *offset, stop = at + run; at != stop; at += kRunStep) {
        accumulate_run<kRows, kVectors>(input, at, weights, sums);
        weights += kRunStep * kWidth;
        __builtin_prefetch(prefetch, 0, 2);
        prefetch += prefetch_step;
      }
    }
  }
  for (const auto* end = panel.offsets + panel.depth / kUnroll * kUnroll; offset != end; offset += kUnroll) {
    BRINK_UNROLL
    for (int u = 0; u < kUnroll; ++u)
      accumulate<kRows, kVectors>(input, offset[u], weights + u * kWidth, sets[u % kSets]);
    weights += kUnroll * kWidth;
    if constexpr (kSets == 1) {
      __builtin_prefetch(prefetch, 0, 2);
      prefetch += kUnroll * panel.prefetch_step;
    }
  }
  panel.prefetch = prefetch;
  for (const auto* end = panel.offsets + panel.depth; offset != end; ++offset, weights += kWidth) {
    accumulate<kRows, kVectors>(input, *offset, weights, sums);
  }
  BRINK_UNROLL
  for (int i = kSums; i < kSets * kSums; ++i) sums[i % kSums] = sums[i % kSums] + sets[i / kSums][i % kSums];

  const int64_t column = panel.first_column;
  const int64_t last_count = panel.last_count;
  if (panel.residual != nullptr) {
    BRINK_UNROLL
    for (int i = 0; i < kSums; ++i) {
      const float* from = panel.residual[first_row + i / kVectors] + column + i % kVectors * kLanes;
      sums[i] = sums[i] + load(from, i % kVectors == kVectors - 1 ? last_count : kLanes);
    }
  }
  activate_if_cheap(panel.activation, sums);
  BRINK_UNROLL
  for (int r = 0; r < kRows; ++r) {
    float* to = block.output[first_row + r] + column;
    BRINK_UNROLL
    for (int v = 0; v < kVectors; ++v)
      store(sums[r * kVectors + v], to + v * kLanes, v == kVectors - 1 ? last_count : kLanes);
  }
}

/// `count` tiles, one below the other.
template <int kRows, int kVectors>
HWY_NOINLINE void tiles(const Gemm& problem, const Block& block, int64_t first_row, int64_t count, Panel& panel) {
  for (int64_t i = 0; i < count; ++i) tile<kRows, kVectors>(problem, block, first_row + i * kRows, panel);
}

using Tiles = void (*)(const Gemm&, const Block&, int64_t, int64_t, Panel&);

template <int kVectors, int... kRows>
constexpr std::array<Tiles, 9> tiles_by_rows(std::integer_sequence<int, kRows...>) {
  return {nullptr, tiles<kRows + 1, kVectors>...};
}

template <int kVectors>
HWY_INLINE void run_panel(const Gemm& problem, const Block& block, Range some, Panel& panel) {
  constexpr int kTall = kTileRows[kVectors];
  if constexpr (kTall > 0) {
    const int64_t rows = some.size();
    static constexpr auto kTiles = tiles_by_rows<kVectors>(std::make_integer_sequence<int, kTall>());
    const int64_t count = (rows + kTall - 1) / kTall;
    // Bytes for each step of depth, rounded up so that the tiles cover the whole of the next panel.
    panel.prefetch_step =
        std::min<int64_t>(kTall * kVectors > 16 ? 64 : 32, kVectors * kLanes * panel.weight_bytes / count + 1);
    // A thin last tile would waste its pass over the panel, so the last two share their rows.
    const int64_t full = rows % kTall == 0 ? count : std::max<int64_t>(0, count - 2);
    const int64_t rest = rows - full * kTall;
    const int64_t last = rest > kTall ? rest / 2 : rest;
    if (full > 0) kTiles[kTall](problem, block, some.begin, full, panel);
    if (rest > last) kTiles[rest - last](problem, block, some.begin + full * kTall, 1, panel);
    if (last > 0) kTiles[last](problem, block, some.end - last, 1, panel);
  }
}

void find_rows(const Gemm& problem, Range rows, Block& block) {
  const bool first_line = rows.begin < problem.width;
  int64_t line = first_line ? 0 : rows.begin / problem.width;
  int64_t row = rows.begin - line * problem.width;
  for (int64_t i = 0; i < rows.size(); ++line, row = 0) {
    const float* input = problem.input.at(line, row);
    float* output = problem.output.at(line, row);
    const int64_t count = std::min(problem.width - row, rows.size() - i);
    for (int64_t j = 0; j < count; ++j) {
      block.input[i + j] = input + j * problem.input.step;
      block.output[i + j] = output + j * problem.output.step;
    }
    if (problem.residual.data != nullptr) {
      for (int64_t j = 0; j < count; ++j) block.residual[i + j] = problem.residual.at(line, row + j);
    }
    i += count;
  }
}

/// A multiple of every tile's height.
int64_t block_rows(int64_t depth, int64_t columns) {
  constexpr int64_t kUnit = 24;
  // Weights that stay in L1 cost nothing to read again, and then a small block keeps its inputs there too.
  if (depth * columns <= 4096) return 2 * kUnit;
  return std::clamp<int64_t>(level2_cache_bytes() / 8 / (depth * kUnit), 2, kMostBlockRows / kUnit) * kUnit;
}

/// Long sums are cut into slices of this many terms, so that a block's inputs stay in L2.
int64_t slice_depth(int64_t depth, int64_t rows, bool is_decoded) {
  constexpr int64_t kMostWhole = 768;
  constexpr int64_t kMostSlice = 512;
  const bool is_whole = is_decoded ? depth <= kDecodedTerms : !kIsAvx2 || depth <= kMostWhole || rows < 24;
  return is_whole ? depth : round_up(ceil_div(depth, ceil_div(depth, std::min(kMostSlice, kDecodedTerms))), kLanes);
}

/// Each slice after the first adds to what the earlier ones stored, and the last applies the activation.
void multiply_slice(const Gemm& problem, const Block& block, int64_t rows, const Panels& panels, Range wanted,
                    Range terms, const Decoding* decoding) {
  static constexpr std::array<float, 4 * kLanes> kZeros{};
  const int64_t column_floats = decoding != nullptr ? decoding->matrix.column_floats() : problem.depth + 1;
  const auto start_of = [&](int64_t panel) { return problem.weights + panels.first_column(panel) * column_floats; };
  // Where to start fetching for a panel's row: for the first, at the biases.
  const auto before_row = [&](int64_t panel, int64_t row) -> const void* {
    if (decoding == nullptr || row == 0) return start_of(panel) + row * panels.width(panel);
    return NarrowBlock(decoding->matrix, start_of(panel), panels.width(panel), row).weights;
  };
  const bool is_first = terms.begin == 0;
  const bool is_last = terms.end == problem.depth;
  const bool has_runs = problem.run % kRunStep == 0 || problem.run >= problem.depth;
  Panel panel{.offsets = problem.offsets + terms.begin,
              .depth = terms.size(),
              .first_run = has_runs ? problem.run - (is_first ? 0 : terms.begin % problem.run) : 0,
              .residual = !is_first                          ? block.output.data()
                          : problem.residual.data != nullptr ? block.residual.data()
                                                             : nullptr,
              .activation = is_last ? problem.activation : Activation{},
              .weight_bytes = decoding != nullptr ? bytes_of(decoding->matrix.type) : int64_t{sizeof(float)}};
  for (int64_t index = wanted.begin; index < wanted.end; ++index) {
    panel.biases = is_first ? start_of(index) : kZeros.data();
    panel.weights = decoding != nullptr ? decoding->scratch : start_of(index) + (terms.begin + 1) * panels.width(index);
    panel.first_column = panels.first_column(index);
    panel.last_count = problem.columns - (panel.first_column + panels.width(index) - kLanes);
    const void* next = index + 1 < wanted.end ? before_row(index + 1, terms.begin)
                       : is_last              ? before_row(index + 1, 0)
                                              : before_row(wanted.begin, terms.end);
    panel.prefetch = static_cast<const char*>(next);
    const Range rest{decoding != nullptr ? std::min<int64_t>(rows, kDecodingRows) : 0, rows};
    if (decoding != nullptr) {
      const NarrowTile first{rest.begin,   block.input.data(), block.output.data(), panel.residual,
                             panel.biases, panel.first_column, panel.activation};
      multiply_and_decode(decoding->matrix, problem, first, panels.width(index), terms, decoding->scratch);
      if (rest.size() == 0) continue;
    }
    switch (panels.vectors(index)) {
      case 1:
        run_panel<1>(problem, block, rest, panel);
        break;
      case 2:
        run_panel<2>(problem, block, rest, panel);
        break;
      case 3:
        run_panel<3>(problem, block, rest, panel);
        break;
      default:
        run_panel<4>(problem, block, rest, panel);
    }
  }
}

void multiply_blocks(Isa isa, const Gemm& problem, Range rows, Range wanted, const Decoding* decoding) {
  const Panels panels(kLanes, kHas32Registers, problem.columns);
  const Range columns{panels.first_column(wanted.begin), std::min(panels.first_column(wanted.end), problem.columns)};
  const int64_t slice = slice_depth(problem.depth, rows.size(), decoding != nullptr);
  const int64_t usual_rows = rows.size() <= 48 ? 48 : block_rows(slice, columns.size());
  Block block;
  while (rows.size() > 0) {
    // A few rows left over join the last block: alone they would read all the weights again for little work.
    const int64_t count = rows.size() <= std::min(usual_rows + 24, kMostBlockRows) ? rows.size()
                          : rows.size() < usual_rows + 24                          ? usual_rows - 24
                                                                                   : usual_rows;
    find_rows(problem, {rows.begin, rows.begin + count}, block);
    // A product of no terms still stores its biases.
    Range terms;
    do {
      terms = {terms.end, std::min(problem.depth, terms.end + slice)};
      multiply_slice(problem, block, count, panels, wanted, terms, decoding);
    } while (terms.end < problem.depth);
    if (!problem.activation.is_cheap())
      activate_rows(isa, problem.activation, {block.output.data(), static_cast<size_t>(count)}, columns);
    rows.begin += count;
  }
}

void gemm(Isa isa, const Gemm& problem, Range rows, Range wanted) {
  multiply_blocks(isa, problem, rows, wanted, nullptr);
}

void multiply_decoded(const NarrowMatrix& matrix, const Gemm& problem, Range rows, Range wanted) {
  HWY_ALIGN_MAX float scratch[kDecodedTerms * (kHas32Registers ? 4 : 3) * kLanes];
  const Decoding decoding{matrix, scratch};
  multiply_blocks(matrix.isa, problem, rows, wanted, &decoding);
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

int64_t longest_run(std::span<const std::int32_t> offsets, int64_t step) {
  int64_t run = 0;
  for (int64_t k = 1; k < std::ssize(offsets); ++k) {
    if (offsets[k] != offsets[k - 1] + step) run = std::gcd(run, k);
  }
  return run > 0 ? run : std::max<int64_t>(1, std::ssize(offsets));
}

void gemm(Isa isa, const Gemm& problem, Range rows, Range panels) {
  gemv_or(isa, problem, FloatWeights::f32, problem.depth + 1, rows, panels,
          [&](Range some) { BRINK_DISPATCH(isa, gemm)(isa, problem, rows, some); });
}

void gemm_of_decoded_panels(const NarrowMatrix& matrix, const Gemm& problem, Range rows, Range panels) {
  BRINK_DISPATCH(matrix.isa, multiply_decoded)(matrix, problem, rows, panels);
}

}  // namespace brink::kernels
#endif
