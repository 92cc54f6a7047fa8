// A tile is one strip of weights by up to eight rows. Each word of weights is decoded once for all those rows, and each
// row's inputs are broadcast, so no sum is ever taken across lanes.
#include "kernels/block_weights.h"

#include <algorithm>
#include <array>
#include <bit>

#include "kernels/elementwise.h"
#include "kernels/pack.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/block_weights.cpp"
#include <hwy/foreach_target.h>

#include "kernels/halves-inl.h"
#include "kernels/integer/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kRun = BlockMatrix::kMostRun;
constexpr int64_t kVectorBytes = kLanes * sizeof(float);
/// How far a tile reads ahead. The processor's own prefetching stops at each page.
constexpr int64_t kPrefetchBytes = 512;
/// Float inputs are divided by this, and the scales multiplied, so that a run's sum of bare codes cannot overflow.
constexpr float kHeadroom = 512;

/// What is staged of one run of one row.
struct FloatRun {
  float terms[kRun];
};
struct RoundedRun {
  std::int32_t words[kRun / 4];
  float scale;
  float sum;
};

/// The rows of the tile that starts so many before the end.
int64_t tile_rows(int64_t left) {
  return static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::min(left, BlockMatrix::kMostTileRows))));
}

/// Calls body(index, vector) for the vectors of a run of which `count` floats are there. The others are zero.
template <class Body>
HWY_INLINE void for_run(const float* input, int64_t count, const Body& body) {
  if (HWY_LIKELY(count == kRun)) {
    BRINK_UNROLL
    for (int64_t i = 0; i < kRun; i += kLanes) body(i, load(input + i));
  } else {
    for (int64_t i = 0; i < kRun; i += kLanes) body(i, i < count ? load(input + i, count - i) : zero());
  }
}

/// The runs of a row lie `step` apart.
void stage_floats(const BlockMatrix& matrix, const float* input, FloatRun* staged, int64_t step) {
  for (int64_t first = 0, run = matrix.run(); first < matrix.depth; first += run, staged += step) {
    for_run(input + first, std::min(run, matrix.depth - first),
            [&](int64_t i, Vec x) BRINK_INLINE_LAMBDA { store(x * splat(1 / kHeadroom), staged->terms + i); });
  }
}

void stage_rounded(const BlockMatrix& matrix, const float* input, RoundedRun* staged, int64_t step) {
  // The inverse of a scale must be finite.
  constexpr float kLeastMagnitude = 1e-36F;
  const int64_t run = matrix.run();
  for (int64_t first = 0; first < matrix.depth;) {
    const int64_t end = std::min(matrix.depth, first + matrix.block);
    Vec largest = splat(kLeastMagnitude);
    for_vectors(end - first, [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
      largest = hn::Max(largest, hn::Abs(load(input + first + i, count)));
    });
    largest = hn::MaxOfLanes(Tag(), largest);
    const Vec inverse = splat(127) / largest;
    for (; first < end; first += run, staged += step) {
      // An infinity times the inverse is NaN, and a NaN stays in the sum.
      Vec sum = zero();
      for_run(input + first, std::min(run, end - first), [&](int64_t i, Vec x) BRINK_INLINE_LAMBDA {
        // Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits.
        const Vec biased = x * inverse + splat(0x1.8p23F);
        sum = sum + (biased - splat(0x1.8p23F));
        store_low<std::uint8_t>(hn::BitCast(IntTag(), biased), reinterpret_cast<std::byte*>(staged->words) + i, kLanes);
      });
      staged->scale = hn::GetLane(largest) / 127;
      staged->sum = sum_of_lanes(sum);
    }
  }
}

void stage_rows(const BlockMatrix& matrix, const float* input, Range rows, float* staged) {
  for (int64_t first = rows.begin, count = 0; first < rows.end; first += count) {
    count = tile_rows(rows.end - first);
    float* tile = staged + first * matrix.staged_floats();
    for (int64_t r = 0; r < count; ++r) {
      const float* row = input + (first + r) * matrix.depth;
      matrix.rounds_input ? stage_rounded(matrix, row, reinterpret_cast<RoundedRun*>(tile) + r, count)
                          : stage_floats(matrix, row, reinterpret_cast<FloatRun*>(tile) + r, count);
    }
  }
}

template <bool kBypasses = false>
HWY_INLINE Words next_word(const std::byte*& weights) {
  __builtin_prefetch(weights + kPrefetchBytes, 0, kBypasses ? 0 : 3);
  const Words word = load_words(reinterpret_cast<const std::int32_t*>(weights));
  weights += kVectorBytes;
  return word;
}

// An arithmetic is one of these: what it stages, and how it adds a run of `words` words to each row's total.

struct InFloats {
  using Run = FloatRun;
  static constexpr bool kHasPlanes = false;

  /// The code at bits 4 * place, less its zero point: taken off the sum, that would cancel the sum's digits.
  template <int kRows>
  static HWY_INLINE Vec level(Words word, int place, Vec zero_points) {
    if constexpr (kRows > 2) return to_floats(hn::ShiftRightSame(word, 4 * place) & splat_word(15)) - zero_points;
    // Few rows leave the multipliers idle, and so these stand in for most of the shifts.
    const int bit = 4 * (place % 4);
    const Words code = (place < 4 ? word : hn::ShiftRight<16>(word)) & splat_word(15 << bit);
    return hn::MulSub(to_floats(code), splat(1.0F / static_cast<float>(1 << bit)), zero_points);
  }

  template <bool kBypasses, int kRows>
  static HWY_INLINE void add_run(const Run* inputs, const std::byte*& weights, int64_t words, Vec scales,
                                 Vec zero_points, Vec (&totals)[kRows]) {
    // Two FMA units with a latency of 4 need 8 independent sums, and decoding takes its share of them.
    constexpr int kSets = kRows == 1 ? 4 : kRows < 8 ? 2 : 1;
    Vec sums[kSets][kRows];
    BRINK_UNROLL
    for (int i = 0; i < kSets * kRows; ++i) sums[i / kRows][i % kRows] = zero();
    const float* terms = inputs->terms;
    for (const float* end = terms + 8 * words; terms != end; terms += 8) {
      const Words word = next_word<kBypasses>(weights);
      BRINK_UNROLL
      for (int place = 0; place < 8; ++place) {
        const Vec levels = level<kRows>(word, place, zero_points);
        Vec(&set)[kRows] = sums[place % kSets];
        BRINK_UNROLL
        for (int r = 0; r < kRows; ++r)
          set[r] = fma(splat(terms[r * kRun + place / 2 + place % 2 * 4]), levels, set[r]);
      }
    }
    BRINK_UNROLL
    for (int i = kRows; i < kSets * kRows; ++i) sums[0][i % kRows] = sums[0][i % kRows] + sums[i / kRows][i % kRows];
    BRINK_UNROLL
    for (int r = 0; r < kRows; ++r) totals[r] = fma(sums[0][r], scales * splat(kHeadroom), totals[r]);
  }
};

template <bool kHasDot>
struct InBytes {
  using Run = RoundedRun;
  static constexpr bool kHasPlanes = true;
  /// x86's older product of bytes adds pairs in 16 bits. With codes of 4 bits, a run's sums fit there too.
  static constexpr bool kSumsHalves =
      !kHasDot && (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4);

  /// Adds the four products of each lane's codes and signed bytes.
  static HWY_INLINE void add_products(Words& sum, Words codes, Words bytes) {
    if constexpr (kHasDot) return add_dot<Dot::bytes>(sum, codes, bytes);
#if HWY_TARGET == HWY_AVX3
    sum.raw = _mm512_add_epi16(sum.raw, _mm512_maddubs_epi16(codes.raw, bytes.raw));
#elif HWY_TARGET == HWY_AVX2
    // As an intrinsic, the compiler would reorder the sums and spill them.
    asm("vpaddw %1, %0, %0" : "+x"(sum.raw) : "x"(_mm256_maddubs_epi16(codes.raw, bytes.raw)));
#elif HWY_TARGET == HWY_SSE4
    sum.raw = _mm_add_epi16(sum.raw, _mm_maddubs_epi16(codes.raw, bytes.raw));
#elif HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64
    const int8x16_t a = vreinterpretq_s8_s32(codes.raw);
    const int8x16_t b = vreinterpretq_s8_s32(bytes.raw);
    sum.raw = vpadalq_s16(sum.raw, vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
#else
    for (int bit = 0; bit < 32; bit += 8) {
      const Words byte = hn::ShiftRight<24>(hn::ShiftLeftSame(bytes, 24 - bit));
      sum = sum + (hn::ShiftRightSame(codes, bit) & splat_word(15)) * byte;
    }
#endif
  }

  static HWY_INLINE Vec as_floats(Words sum) {
    if constexpr (!kSumsHalves) return to_floats(sum);
    Words whole = splat_word(0);
#if HWY_TARGET == HWY_AVX2
    whole.raw = _mm256_madd_epi16(sum.raw, _mm256_set1_epi16(1));
#else
    add_dot<Dot::pairs>(whole, sum, splat_word(0x10001));
#endif
    return to_floats(whole);
  }

  template <bool kBypasses, int kRows>
  static HWY_INLINE void add_run(const Run* inputs, const std::byte*& weights, int64_t words, Vec scales,
                                 Vec zero_points, Vec (&totals)[kRows]) {
    constexpr int64_t kRowWords = sizeof(Run) / sizeof(std::int32_t);
    Words sums[kRows];
    BRINK_UNROLL
    for (Words& sum : sums) sum = splat_word(0);
    const std::int32_t* bytes = inputs->words;
    for (const std::int32_t* end = bytes + 2 * words; bytes != end; bytes += 2) {
      const Words word = next_word<kBypasses>(weights);
      const Words codes[] = {word & splat_word(0x0F0F0F0F), hn::ShiftRight<4>(word) & splat_word(0x0F0F0F0F)};
      BRINK_UNROLL
      for (int i = 0; i < 2 * kRows; ++i)
        add_products(sums[i % kRows], codes[i / kRows], splat_word(bytes[i % kRows * kRowWords + i / kRows]));
    }
    // Both are whole numbers below 2^24, so taking off the zero points loses nothing.
    BRINK_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vec sum = hn::NegMulAdd(zero_points, splat(inputs[r].sum), as_floats(sums[r]));
      totals[r] = fma(sum, scales * splat(inputs[r].scale), totals[r]);
    }
  }
};

/// What all the tiles of a product share.
struct Walk {
  const BlockMatrix& matrix;
  const BlockGemm& problem;
  int64_t runs = matrix.runs();
  int64_t block_runs = matrix.block_runs();
  int64_t run_words = matrix.run() / 8;
  int64_t strip_bytes = matrix.strip_bytes();
  int64_t staged_floats = matrix.staged_floats();
};

HWY_INLINE Vec next_parameters(BlockMatrix::Parameters type, const std::byte*& weights) {
  const std::byte* from = weights;
  if (type == BlockMatrix::Parameters::f32) {
    weights += kVectorBytes;
    return load(reinterpret_cast<const float*>(from));
  }
  weights += kVectorBytes / 2;
  return type == BlockMatrix::Parameters::bf16 ? load_bf16(from) : load_f16(from);
}

/// The tile of `kRows` rows from `row` on, in each of `kStrips` strips that lie `apart`.
template <class Arithmetic, int kRows, int kStrips = 1, bool kBypasses = false>
HWY_NOINLINE void multiply_tile(const Walk& walk, int64_t row, int64_t strip, int64_t apart) {
  const BlockMatrix& matrix = walk.matrix;
  const BlockGemm& problem = walk.problem;
  const std::byte* weights[kStrips];
  Vec scales[kStrips];
  Vec zero_points[kStrips];
  Vec totals[kStrips][kRows];
  BRINK_UNROLL
  for (int s = 0; s < kStrips; ++s) {
    weights[s] = problem.weights + (strip + s * apart) * walk.strip_bytes;
    const Vec biases = next_parameters(BlockMatrix::Parameters::f32, weights[s]);
    scales[s] = zero();
    zero_points[s] = splat(matrix.zero_point);
    BRINK_UNROLL
    for (Vec& total : totals[s]) total = biases;
  }

  const auto* inputs = reinterpret_cast<const typename Arithmetic::Run*>(problem.staged + row * walk.staged_floats);
  for (int64_t run = 0, next_block = 0; run < walk.runs; ++run, inputs += kRows) {
    if (run == next_block) {
      BRINK_UNROLL
      for (int s = 0; s < kStrips; ++s) {
        scales[s] = next_parameters(matrix.parameters, weights[s]);
        if (matrix.has_zero_points) zero_points[s] = next_parameters(matrix.parameters, weights[s]);
      }
      next_block += walk.block_runs;
    }
    BRINK_UNROLL
    for (int s = 0; s < kStrips; ++s)
      Arithmetic::template add_run<kBypasses>(inputs, weights[s], walk.run_words, scales[s], zero_points[s], totals[s]);
    if (!Arithmetic::kHasPlanes || matrix.planes == 1) continue;
    // Or else the compiler keeps the inputs of the first plane on the stack, whether there is a second or not.
    asm volatile("" ::: "memory");
    BRINK_UNROLL
    for (int s = 0; s < kStrips; ++s)
      Arithmetic::template add_run<kBypasses>(inputs, weights[s], walk.run_words, scales[s] * splat(16), zero(),
                                              totals[s]);
  }

  BRINK_UNROLL
  for (int s = 0; s < kStrips; ++s) {
    const int64_t column = (strip + s * apart) * kLanes;
    const int64_t first = row * matrix.columns + column;
    if (problem.residual != nullptr) {
      BRINK_UNROLL
      for (int r = 0; r < kRows; ++r)
        totals[s][r] = totals[s][r] + load(problem.residual + first + r * matrix.columns, matrix.columns - column);
    }
    activate_if_cheap(problem.activation, totals[s]);
    BRINK_UNROLL
    for (int r = 0; r < kRows; ++r)
      store(totals[s][r], problem.output + first + r * matrix.columns, matrix.columns - column);
  }
}

/// One row takes the time of reading the weights, and a core reads faster from several places at once.
constexpr int kStreams = 4;

struct Tiles {
  using Tile = void (*)(const Walk&, int64_t, int64_t, int64_t);
  /// By the logarithm of their rows.
  std::array<Tile, 4> by_rows;
  Tile streams;
  Tile bypassing_streams;
};

template <class Arithmetic>
constexpr Tiles kTiles{{multiply_tile<Arithmetic, 1>, multiply_tile<Arithmetic, 2>, multiply_tile<Arithmetic, 4>,
                        multiply_tile<Arithmetic, BlockMatrix::kMostTileRows>},
                       multiply_tile<Arithmetic, 1, kStreams>,
                       multiply_tile<Arithmetic, 1, kStreams, true>};

const Tiles& tiles_for(const BlockMatrix& matrix) {
  if (!matrix.rounds_input) return kTiles<InFloats>;
  if (has_byte_dot(matrix.isa)) return kTiles<InBytes<kMayHaveByteDot>>;
  return kTiles<InBytes<false>>;
}

void block_gemm(const BlockMatrix& matrix, const BlockGemm& problem, Range rows, Range strips) {
  // The staged rows that pass over each strip before the next is read. They stay in the L2 cache.
  constexpr int64_t kCachedFloats = 56 * 1024;
  constexpr int64_t kTall = BlockMatrix::kMostTileRows;
  const Tiles& tiles = tiles_for(matrix);
  const Tiles::Tile streams = matrix.bypasses_caches ? tiles.bypassing_streams : tiles.streams;
  const Walk walk{matrix, problem};
  const int64_t passes = ceil_div(rows.size() * walk.staged_floats, kCachedFloats);
  const int64_t pass_rows = round_up(ceil_div(rows.size(), std::max<int64_t>(1, passes)), kTall);
  for (int64_t first = rows.begin; first < rows.end; first += pass_rows) {
    const int64_t end = std::min(rows.end, first + pass_rows);
    const int64_t share = end - first == 1 ? strips.size() / kStreams : 0;
    for (int64_t i = 0; i < share; ++i) streams(walk, first, strips.begin + i, share);
    for (int64_t strip = strips.begin + share * kStreams; strip < strips.end; ++strip) {
      for (int64_t row = first, count = 0; row < end; row += count) {
        count = tile_rows(end - row);
        tiles.by_rows[std::countr_zero(static_cast<std::uint64_t>(count))](walk, row, strip, 0);
      }
    }
    if (problem.activation.is_cheap() || strips.size() == 0) continue;
    float* output = problem.output + first * matrix.columns + strips.begin * kLanes;
    activate(without_byte_dot(matrix.isa), problem.activation, output, matrix.columns, output, matrix.columns,
             end - first, std::min(matrix.columns, strips.end * kLanes) - strips.begin * kLanes);
  }
}

/// The rows of the result lie `width` apart, and the first has the biases.
void decode_strip(const BlockMatrix& matrix, const std::byte* weights, float* decoded, int64_t width) {
  store(next_parameters(BlockMatrix::Parameters::f32, weights), decoded);
  const int64_t block = matrix.block_runs() * matrix.run();
  for (int64_t first = 0; first < matrix.depth; first += block) {
    const Vec scales = next_parameters(matrix.parameters, weights);
    const Vec zero_points =
        matrix.has_zero_points ? next_parameters(matrix.parameters, weights) : splat(matrix.zero_point);
    for (int64_t k = first, end = std::min(matrix.depth, first + block); k < end; k += 8) {
      const Words word = next_word(weights);
      float* row = decoded + (1 + k) * width;
      BRINK_UNROLL
      for (int term = 0; term < 8; ++term, row += width) {
        if (k + term == end) break;
        store(InFloats::level<8>(word, term % 4 * 2 + term / 4, zero_points) * scales, row);
      }
    }
  }
}

void decode_strips(const BlockMatrix& matrix, const std::byte* weights, Range strips, float* packed) {
  const Panels panels(kLanes, kHas32Registers, strips.size() * kLanes);
  for (int64_t i = 0; i < strips.size(); ++i) {
    const int64_t panel = panels.panel_of(i * kLanes);
    decode_strip(matrix, weights + (strips.begin + i) * matrix.strip_bytes(),
                 packed + panels.first_column(panel) * matrix.depth + i * kLanes, panels.width(panel));
  }
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

void stage_rows(const BlockMatrix& matrix, const float* input, Range rows, float* staged) {
  BRINK_DISPATCH(matrix.isa, stage_rows)(matrix, input, rows, staged);
}

void block_gemm(const BlockMatrix& matrix, const BlockGemm& problem, Range rows, Range strips) {
  BRINK_DISPATCH(matrix.isa, block_gemm)(matrix, problem, rows, strips);
}

void decode_strips(const BlockMatrix& matrix, const std::byte* weights, Range strips, float* packed) {
  BRINK_DISPATCH(matrix.isa, decode_strips)(matrix, weights, strips, packed);
}

}  // namespace brink::kernels
#endif
