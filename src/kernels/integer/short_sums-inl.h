// Exact products of bytes on AVX2 without VNNI, with one multiplication and one addition for 32 of them.
//
// vpmaddubsw multiplies unsigned bytes, here the weights, by signed ones, here the inputs less their zero point, and
// adds neighbours in 16 bits. Its results are added up in 16 bits too, and widened only after a run of words.
//
// - It cannot saturate if the two inputs' positive parts, and their negative ones, add up to at most 127. The few words
//   that break this are outliers: they are taken out of their row, and multiplied in 16 bits.
// - A run's sum starts from minus the weights' centre times the sum of its inputs. It may wrap around on the way, but
//   ends as the sum for the weights less their centre. By Cauchy and Schwarz, that is at most the product of the two
//   vectors' lengths. Each tile gets the longest runs for which this bound fits in 16 bits.
//
// Dynamic quantisation spends its range on a tensor's extremes, so most inputs are small, and most runs have 16 words.
// Included once for each Highway target.
#if defined(BRINK_KERNELS_SHORT_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BRINK_KERNELS_SHORT_SUMS_INL_H
#undef BRINK_KERNELS_SHORT_SUMS_INL_H
#else
#define BRINK_KERNELS_SHORT_SUMS_INL_H
#endif

#include <bit>

#include "kernels/integer/dynamic_tile.h"
#include "kernels/integer/levels-inl.h"

#if HWY_TARGET == HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE::short_sums {

constexpr int kLevels = ByteMatrix::Spread::kLevels;

struct Outlier {
  /// The word times 8, plus the row.
  std::uint32_t place;
  std::int16_t even[2];
  std::int16_t odd[2];
};

// The second half of a tile's room has each run's first sums by row, and then the outliers.
HWY_INLINE std::int32_t* starts_of(const DynamicTile& tile) {
  return reinterpret_cast<std::int32_t*>(tile.row(DynamicTile::kMostRows));
}
HWY_INLINE Outlier* outliers_of(const DynamicTile& tile) {
  return reinterpret_cast<Outlier*>(tile.row(DynamicTile::kMostRows * 3 / 2));
}

HWY_INLINE __m256i load_at(const void* from) { return _mm256_load_si256(static_cast<const __m256i*>(from)); }
HWY_INLINE __m256i repeated(const void* word) {
  return _mm256_castps_si256(_mm256_broadcast_ss(static_cast<const float*>(word)));
}
HWY_INLINE __m256i swap_words(__m256i v) { return _mm256_shuffle_epi32(v, 0xB1); }
HWY_INLINE __m256i swap_twos(__m256i v) { return _mm256_shuffle_epi32(v, 0x4E); }
HWY_INLINE __m256i swap_fours(__m256i v) { return _mm256_permute2x128_si256(v, v, 1); }

/// Goes through the rows of a tile, and learns how large their runs are.
class Survey {
 public:
  HWY_INLINE Survey(DynamicTile& tile, std::int32_t zero_point)
      : tile_(&tile), zero_point_(zero_point), most_outliers_(tile.rows * tile.row_bytes / 24) {
    tile.outliers = 0;
    for (__m256i& most : squares_) most = _mm256_setzero_si256();
  }

  /// Takes the zero point off a row of unsigned bytes. Returns false if a sixth of the tile's words are outliers.
  HWY_INLINE bool take_row(int64_t row) {
    tile_->totals[row] = 0;
    for (int64_t at = 0; at < tile_->row_bytes; at += 64) {
      const __m256i first = take_vector(row, at);
      raise(3, _mm256_add_epi32(first, take_vector(row, at + 32)));
    }
    return tile_->outliers <= most_outliers_;
  }

  /// 0 if even two words are too many.
  HWY_INLINE int64_t longest_run(const ByteMatrix::Spread& weights) const {
    for (int level = kLevels - 1; level >= 0; --level) {
      const int64_t inputs = hn::GetLane(hn::MaxOfLanes(IntTag(), Words{squares_[level]}));
      if (inputs * weights.squares[level] <= int64_t{INT16_MAX} * INT16_MAX) return 2 << level;
    }
    return 0;
  }

 private:
  HWY_INLINE void raise(int level, __m256i squares) { squares_[level] = _mm256_max_epi32(squares_[level], squares); }

  HWY_INLINE void take_outliers(int64_t row, int64_t at, unsigned words) {
    for (; words != 0; words &= words - 1) {
      if (tile_->outliers++ >= most_outliers_) return;
      const int64_t word = at / 4 + std::countr_zero(words);
      Outlier& outlier = outliers_of(*tile_)[tile_->outliers - 1];
      outlier.place = static_cast<std::uint32_t>(word * 8 + row);
      for (int i = 0; i < 4; ++i) {
        const std::int32_t term = std::to_integer<std::int32_t>(tile_->row(row)[word * 4 + i]) - zero_point_;
        (i % 2 == 0 ? outlier.even : outlier.odd)[i / 2] = static_cast<std::int16_t>(term);
        tile_->totals[row] += term;
      }
    }
  }

  /// Returns the squares of its eight words: those of their first halves in the even lanes, and of their last in the
  /// odd.
  HWY_INLINE __m256i take_vector(int64_t row, int64_t at) {
    const __m256i ones = _mm256_set1_epi8(1);
    const __m256i zero_point = _mm256_set1_epi8(static_cast<char>(zero_point_));
    const __m256i levels = load_at(tile_->row(row) + at);
    const __m256i above = _mm256_subs_epu8(levels, zero_point);
    const __m256i below = _mm256_subs_epu8(zero_point, levels);
    const __m256i pairs = _mm256_or_si256(_mm256_maddubs_epi16(above, ones), _mm256_maddubs_epi16(below, ones));
    const __m256i is_safe = _mm256_cmpeq_epi32(_mm256_srli_epi16(pairs, 7), _mm256_setzero_si256());
    take_outliers(row, at, _mm256_movemask_ps(_mm256_castsi256_ps(is_safe)) ^ 0xFF);
    const __m256i terms = _mm256_and_si256(_mm256_sub_epi8(levels, zero_point), is_safe);
    _mm256_store_si256(reinterpret_cast<__m256i*>(tile_->row(row) + at), terms);

    // The squares of four terms fit in 16 unsigned bits.
    const __m256i sizes = _mm256_abs_epi8(terms);
    __m256i squares = _mm256_maddubs_epi16(sizes, sizes);
    squares = _mm256_add_epi16(squares, swap_words(squares));
    squares =
        _mm256_blend_epi32(_mm256_and_si256(squares, _mm256_set1_epi32(0xFFFF)), _mm256_srli_epi32(squares, 16), 0xAA);
    raise(0, squares);
    squares = _mm256_add_epi32(squares, swap_twos(squares));
    raise(1, squares);
    squares = _mm256_add_epi32(squares, swap_fours(squares));
    raise(2, squares);
    return squares;
  }

  __m256i squares_[kLevels];
  DynamicTile* tile_;
  std::int32_t zero_point_;
  int64_t most_outliers_;
};

/// Works out where each run of a row starts from.
HWY_INLINE void find_starts(DynamicTile& tile, int64_t row, std::int32_t centre) {
  const int64_t run = tile.run_words;
  const std::byte* terms = tile.row(row);
  std::int32_t* start = starts_of(tile) + row;
  Words total = splat_word(0);
  for (int64_t at = 0; at < tile.row_bytes; at += 32) {
    __m256i sums = _mm256_maddubs_epi16(_mm256_set1_epi8(1), load_at(terms + at));
    if (run == 16)
      sums = _mm256_add_epi16(sums, _mm256_maddubs_epi16(_mm256_set1_epi8(1), load_at(terms + (at += 32))));
    total = total + Words{_mm256_madd_epi16(sums, _mm256_set1_epi16(1))};
    sums = _mm256_add_epi16(sums, swap_words(sums));
    if (run >= 4) sums = _mm256_add_epi16(sums, swap_twos(sums));
    if (run >= 8) sums = _mm256_add_epi16(sums, swap_fours(sums));
    std::int32_t words[8];
    hn::StoreU(Words{_mm256_mullo_epi16(sums, _mm256_set1_epi16(static_cast<std::int16_t>(-centre)))}, IntTag(), words);
    for (int64_t word = 0; word < 8; word += run, start += DynamicTile::kMostRows) *start = words[word];
  }
  const std::int32_t sum = hn::GetLane(hn::SumOfLanes(IntTag(), total));
  tile.totals[row] += sum;
  tile.shortfalls[row] = static_cast<std::int32_t>(int64_t{sum} * centre);
}

/// Takes a tile whose rows are unsigned bytes. Returns false, with the rows spoilt, if they are too large for this
/// form.
inline bool prepare(DynamicTile& tile, std::int32_t zero_point, const ByteMatrix::Spread& weights) {
  Survey survey(tile, zero_point);
  for (int64_t row = 0; row < tile.rows; ++row) {
    if (!survey.take_row(row)) return false;
  }
  tile.run_words = survey.longest_run(weights);
  if (tile.run_words == 0) return false;
  for (int64_t row = 0; row < tile.rows; ++row) find_starts(tile, row, weights.centre);
  tile.form = DynamicTile::Form::short_sums;
  return true;
}

/// Six rows need every register, and the compiler's own code spills sums.
HWY_INLINE void add_products(const std::byte* word, __m256i left_weights, __m256i right_weights, Words& left_sums,
                             Words& right_sums) {
  __m256i left = left_sums.raw;
  __m256i right = right_sums.raw;
  asm volatile(
      "vbroadcastss %[word], %%ymm15\n"
      "vpmaddubsw %%ymm15, %[left_weights], %%ymm14\n"
      "vpmaddubsw %%ymm15, %[right_weights], %%ymm15\n"
      "vpaddw %%ymm14, %[left], %[left]\n"
      "vpaddw %%ymm15, %[right], %[right]"
      : [left] "+x"(left), [right] "+x"(right)
      : [word] "m"(*reinterpret_cast<const std::byte(*)[4]>(word)), [left_weights] "x"(left_weights),
        [right_weights] "x"(right_weights)
      : "xmm14", "xmm15");
  left_sums.raw = left;
  right_sums.raw = right;
}

HWY_INLINE void add_to(std::int32_t* sums, __m256i more) {
  hn::Store(Words{_mm256_add_epi32(more, load_at(sums))}, IntTag(), sums);
}

HWY_INLINE void add_outliers(const DynamicTile& tile, const std::int32_t* weights, std::int32_t* sums) {
  for (const Outlier& outlier : std::span(outliers_of(tile), tile.outliers)) {
    const __m256i even = repeated(outlier.even);
    const __m256i odd = repeated(outlier.odd);
    BRINK_UNROLL
    for (int64_t v = 0; v < 2 * kLanes; v += kLanes) {
      const __m256i word = load_at(weights + outlier.place / 8 * 2 * kLanes + v);
      add_to(sums + outlier.place % 8 * 2 * kLanes + v,
             _mm256_add_epi32(_mm256_madd_epi16(_mm256_and_si256(word, _mm256_set1_epi16(0xFF)), even),
                              _mm256_madd_epi16(_mm256_srli_epi16(word, 8), odd)));
    }
  }
}

template <int kRows>
HWY_NOINLINE void multiply(const DynamicTile& tile, DynamicPanel& panel, std::int32_t* sums) {
  BRINK_UNROLL
  for (int i = 0; i < 2 * kRows; ++i) hn::Store(splat_word(tile.shortfalls[i / 2]), IntTag(), sums + i * kLanes);
  const int64_t row_bytes = tile.row_bytes;
  const int64_t run_bytes = tile.run_words * 4;
  const int64_t prefetch_step = panel.prefetch_step;
  const char* prefetch = panel.prefetch;
  const std::int32_t* weights = panel.weights;
  const std::int32_t* start = starts_of(tile);
  const std::byte* terms = tile.data;
  for (const std::byte* const end = terms + panel.words * 4; terms != end; start += DynamicTile::kMostRows) {
    Words run[2 * kRows];
    BRINK_UNROLL
    for (int i = 0; i < 2 * kRows; ++i) run[i].raw = repeated(start + i / 2);
    const std::byte* const run_end = terms + std::min<int64_t>(run_bytes, end - terms);
    do {
      BRINK_UNROLL
      for (int word = 0; word < 2; ++word, terms += 4, weights += 2 * kLanes) {
        const __m256i left = load_at(weights);
        const __m256i right = load_at(weights + kLanes);
        BRINK_UNROLL
        for (int r = 0; r < kRows; ++r) add_products(terms + r * row_bytes, left, right, run[2 * r], run[2 * r + 1]);
        __builtin_prefetch(prefetch + word * prefetch_step);
      }
      prefetch += 2 * prefetch_step;
    } while (terms != run_end);
    BRINK_UNROLL
    for (int i = 0; i < 2 * kRows; ++i) add_to(sums + i * kLanes, _mm256_madd_epi16(run[i].raw, _mm256_set1_epi16(1)));
    // The sums of 32 bits stay in memory.
    asm volatile("" ::: "memory");
  }
  panel.prefetch = prefetch;
  add_outliers(tile, panel.weights, sums);
}

/// From two rows on: one is no quicker than the memory.
constexpr std::array kByRows{multiply<2>, multiply<3>, multiply<4>, multiply<5>, multiply<6>};

}  // namespace brink::kernels::HWY_NAMESPACE::short_sums
HWY_AFTER_NAMESPACE();
#endif

#endif
