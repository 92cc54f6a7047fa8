#include "kernels/integer/gemm.h"

#include <array>
#include <utility>
#include "kernels/pack.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/integer/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

/// Rows whose pointers are worked out together, and that pass over each panel before the next is read.
constexpr int64_t kBlockRows = 96;
constexpr int64_t kMostBlockRows = kBlockRows + 24;
constexpr int64_t kMostSums = 24;
/// Words in one turn of the loop over adjacent ones.
constexpr int kRunStep = 4;

struct Block {
  std::array<const std::byte*, kMostBlockRows> input;
  std::array<std::byte*, kMostBlockRows> output;
};

/// One run of words over one panel.
struct Run {
  const std::int32_t* panel;
  int64_t first_column;
  /// Columns from the panel's last vector to the end of the matrix.
  int64_t last_count;
  const std::int32_t* weights;
  Range words;
  /// Takes a tile's sums. If it is null, they go to the output, as they are or rounded to bytes.
  std::int32_t* sums;
  /// The tiles of a panel fetch the next one between them, so that weights stream from memory behind the arithmetic.
  const char* prefetch;
  int64_t prefetch_step;
};

template <int kRows, int kVectors>
HWY_INLINE void store_bytes(const Words (&sums)[kRows * kVectors], const Rounding& rounding, const Run& run,
                            std::byte* const* rows) {
  const Writer writer(rounding);
  const std::int32_t* header = run.panel;
  const int64_t column = run.first_column;
  const int64_t last_count = run.last_count;
  BRINK_UNROLL
  for (int r = 0; r < kRows; ++r) {
    std::byte* to = rows[r] + column;
    BRINK_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Vec steps = fma(to_floats(sums[r * kVectors + v]), load_floats(header + v * kLanes),
                            load_floats(header + (kVectors + v) * kLanes));
      store_low<std::uint8_t>(writer.round(steps), to + v * kLanes, v == kVectors - 1 ? last_count : kLanes);
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void store_sums(const Words (&sums)[kRows * kVectors], const Run& run, std::byte* const* rows) {
  const int64_t column = run.first_column;
  const int64_t last_count = run.last_count;
  BRINK_UNROLL
  for (int r = 0; r < kRows; ++r) {
    float* to = reinterpret_cast<float*>(rows[r]) + column;
    BRINK_UNROLL
    for (int v = 0; v < kVectors; ++v)
      store(hn::BitCast(Tag(), sums[r * kVectors + v]), to + v * kLanes, v == kVectors - 1 ? last_count : kLanes);
  }
}

/// Without VNNI, AVX2 spends so many instructions on each product that those around them count.
template <Dot kDot, int kVectors>
constexpr bool kIsTight = HWY_TARGET == HWY_AVX2 && kDot == Dot::pairs && kVectors == 2;

/// Adds kWords adjacent words of each row, from word kFirst after `offset` on.
template <Dot kDot, int kRows, int kVectors, int kWords = 1, int kFirst = 0>
HWY_INLINE void accumulate(const std::byte* const (&input)[kRows], int64_t offset, const std::int32_t* weights,
                           Words (&sums)[kRows * kVectors]) {
  Words row[kVectors];
  BRINK_UNROLL
  for (int v = 0; v < kVectors; ++v) row[v] = load_words(weights + (kFirst * kVectors + v) * kLanes);
  BRINK_UNROLL
  for (int r = 0; r < kRows; ++r) {
#if HWY_TARGET == HWY_AVX2
    // The tallest tile needs every register, and the compiler's own code spills sums.
    if constexpr (kIsTight<kDot, kVectors>) {
      __m256i left = sums[2 * r].raw;
      __m256i right = sums[2 * r + 1].raw;
      asm volatile(
          "vpbroadcastd %c[word](%[row], %[offset]), %%ymm15\n"
          "vpmaddwd %[left_weights], %%ymm15, %%ymm14\n"
          "vpmaddwd %[right_weights], %%ymm15, %%ymm15\n"
          "vpaddd %%ymm14, %[left], %[left]\n"
          "vpaddd %%ymm15, %[right], %[right]"
          : [left] "+x"(left), [right] "+x"(right)
          : [row] "r"(input[r]), [offset] "r"(offset), [word] "i"(4 * kFirst), [left_weights] "x"(__m256i{row[0].raw}),
            [right_weights] "x"(__m256i{row[1].raw})
          : "xmm14", "xmm15");
      sums[2 * r].raw = left;
      sums[2 * r + 1].raw = right;
      continue;
    }
#endif
    std::int32_t word = 0;
    std::memcpy(&word, input[r] + offset + kFirst * sizeof word, sizeof word);
    const Words inputs = splat_word(word);
    BRINK_UNROLL
    for (int v = 0; v < kVectors; ++v) add_dot<kDot>(sums[r * kVectors + v], inputs, row[v]);
  }
  if constexpr (kWords > 1) accumulate<kDot, kRows, kVectors, kWords - 1, kFirst + 1>(input, offset, weights, sums);
}

/// `count` tiles, one below the other.
template <Dot kDot, int kRows, int kVectors>
HWY_NOINLINE void tiles(const IntegerGemm& problem, const Block& block, int64_t first_row, int64_t count, Run& run) {
  constexpr int kSums = kRows * kVectors;
  constexpr int64_t kWidth = kVectors * kLanes;
  for (; count > 0; --count, first_row += kRows) {
    const std::byte* input[kRows];
    BRINK_UNROLL
    for (int r = 0; r < kRows; ++r) input[r] = block.input[first_row + r];
    const std::int32_t* weights = run.weights;
    Words sums[kSums];
    BRINK_UNROLL
    for (int i = 0; i < kSums; ++i) sums[i] = load_words(weights + i % kVectors * kLanes);

    const char* prefetch = run.prefetch;
    const int64_t prefetch_step = run.prefetch_step;
    const std::int32_t* offset = problem.offsets + run.words.begin;
    const std::int32_t* const end = offset + run.words.size();
    if (kIsTight<kDot, kVectors> && run.words.begin == 0 && problem.run % kRunStep == 0) {
      for (; end - offset >= kRunStep; offset += kRunStep, weights += kRunStep * kWidth) {
        accumulate<kDot, kRows, kVectors, kRunStep>(input, *offset, weights + kWidth, sums);
        __builtin_prefetch(prefetch, 0, 2);
        prefetch += std::min<int64_t>(64, kRunStep * prefetch_step);
      }
    }
    for (; offset != end; ++offset, prefetch += prefetch_step) {
      weights += kWidth;
      accumulate<kDot, kRows, kVectors>(input, *offset, weights, sums);
      __builtin_prefetch(prefetch, 0, 2);
    }
    run.prefetch = prefetch;

    if (std::int32_t* to = run.sums) {
      BRINK_UNROLL
      for (int i = 0; i < kSums; ++i) hn::StoreU(sums[i], IntTag(), to + i * kLanes);
    } else if (problem.rounding.type == ElementType::i32) {
      store_sums<kRows, kVectors>(sums, run, &block.output[first_row]);
    } else {
      store_bytes<kRows, kVectors>(sums, problem.rounding, run, &block.output[first_row]);
    }
  }
}

struct Tile {
  int64_t rows = 0;
  void (*run)(const IntegerGemm&, const Block&, int64_t, int64_t, Run&) = nullptr;
};

/// From the tallest that the registers hold down to one row.
template <Dot kDot, int kVectors>
constexpr std::array<Tile, 3> tiles_of_width() {
  // Without a fused instruction, a product needs a register on its way to the sum.
  constexpr int kSpare = kDot == Dot::pairs ? 1 : 0;
  constexpr int kTall = kHas32Registers
                            ? (kVectors == 4 ? 6 : 8)
                            : std::array{0, 8, kIsTight<kDot, kVectors> ? 6 : 6 - kSpare, 4 - kSpare, 0}[kVectors];
  if constexpr (kTall == 0) {
    return {};
  } else {
    constexpr int kHalf = (kTall + 1) / 2;
    return {Tile{kTall, tiles<kDot, kTall, kVectors>}, Tile{kHalf, tiles<kDot, kHalf, kVectors>},
            Tile{1, tiles<kDot, 1, kVectors>}};
  }
}

/// One tile of any number of runs, into any type.
void general_tile(const IntegerGemm& problem, const Block& block, const Tile& tile, int64_t first_row, int64_t vectors,
                  Run run) {
  std::int32_t sums[kMostSums * kLanes];
  Vec totals[kMostSums];
  for (int64_t i = 0; i < tile.rows * vectors; ++i) totals[i] = zero();
  run.sums = sums;
  for_runs(problem.summation, run.panel, vectors * kLanes,
           [&](const std::int32_t* weights, Range words, float factor) BRINK_INLINE_LAMBDA {
             run.weights = weights;
             run.words = words;
             tile.run(problem, block, first_row, 1, run);
             for (int64_t i = 0; i < tile.rows * vectors; ++i)
               totals[i] = fma(to_floats(load_words(sums + i * kLanes)), splat(factor), totals[i]);
           });
  const Writer writer(problem.rounding);
  for (int64_t r = 0, i = 0; r < tile.rows; ++r) {
    std::byte* row = block.output[first_row + r];
    for (int64_t v = 0; v < vectors; ++v, ++i) {
      const int64_t column = run.first_column + v * kLanes;
      const int64_t count = problem.columns - column;
      const std::int32_t* header = run.panel + v * kLanes;
      writer.write(fma(totals[i], load_floats(header), load_floats(header + vectors * kLanes)), row, column, count);
    }
  }
}

void find_rows(const IntegerGemm& problem, Range rows, Block& block) {
  int64_t line = rows.begin < problem.width ? 0 : rows.begin / problem.width;
  int64_t row = rows.begin - line * problem.width;
  for (int64_t i = 0; i < rows.size(); ++line, row = 0) {
    const std::byte* input = problem.input.at(line, row);
    std::byte* output = problem.output.at(line, row);
    for (const int64_t end = std::min(rows.size(), i + problem.width - row); i < end; ++i) {
      block.input[i] = std::exchange(input, input + problem.input.step);
      block.output[i] = std::exchange(output, output + problem.output.step);
    }
  }
}

template <Dot kDot>
void multiply(const IntegerGemm& problem, Range rows, Range wanted) {
  static constexpr std::array kTiles{tiles_of_width<kDot, 1>(), tiles_of_width<kDot, 2>(), tiles_of_width<kDot, 3>(),
                                     tiles_of_width<kDot, 4>()};
  const Panels panels(kLanes, kHas32Registers, problem.columns);
  const int64_t packed_rows = problem.summation.packed_rows();
  const bool is_plain =
      problem.summation.runs() == 1 && (is_byte(problem.rounding.type) || problem.rounding.type == ElementType::i32);
  Block block;
  while (rows.size() > 0) {
    const int64_t count = rows.size() <= kMostBlockRows ? rows.size() : kBlockRows;
    find_rows(problem, {rows.begin, rows.begin + count}, block);
    for (int64_t index = wanted.begin; index < wanted.end; ++index) {
      const int64_t first = panels.first_column(index);
      const int64_t vectors = panels.vectors(index);
      const int64_t width = vectors * kLanes;
      const std::int32_t* panel = problem.weights + first * packed_rows;
      const auto& choices = kTiles[vectors - 1];
      Run run{.panel = panel,
              .first_column = first,
              .last_count = problem.columns - (first + width - kLanes),
              .weights = panel + Summation::kHeaderRows * width,
              .words = {0, problem.summation.words},
              .sums = nullptr,
              .prefetch = reinterpret_cast<const char*>(panel + width * packed_rows),
              .prefetch_step = std::min<int64_t>(64, width * 4 * choices[0].rows / count + 1)};
      int64_t row = 0;
      for (const Tile& tile : choices) {
        const int64_t end = row + (count - row) / tile.rows * tile.rows;
        if (is_plain && end > row) tile.run(problem, block, row, (end - row) / tile.rows, run);
        for (; !is_plain && row < end; row += tile.rows) general_tile(problem, block, tile, row, vectors, run);
        row = end;
      }
    }
    rows.begin += count;
  }
}

void integer_gemm(Isa isa, const IntegerGemm& problem, Range rows, Range panels) {
  with_dot(isa, problem.summation, [&]<Dot kDot>() { multiply<kDot>(problem, rows, panels); });
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

void integer_gemm(Isa isa, const IntegerGemm& problem, Range rows, Range panels) {
  BRINK_DISPATCH(isa, integer_gemm)(isa, problem, rows, panels);
}

}  // namespace brink::kernels
#endif
