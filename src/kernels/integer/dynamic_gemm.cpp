#include "kernels/integer/dynamic_gemm.h"

#include <algorithm>
#include <cmath>

#include "kernels/elementwise.h"
#include "kernels/integer/dynamic_tile.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/dynamic_gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/integer/dot-inl.h"
#include "kernels/integer/short_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

constexpr int kVectors = kHas32Registers ? 4 : 2;
constexpr int64_t kWidth = kVectors * kLanes;
constexpr int kTileRows = DynamicTile::kMostRows;
/// Widened weights take twice the registers, which leaves room for half the rows.
constexpr int kWidenedRows = kTileRows / 2;

/// One row goes at the speed of memory, which a core reads half as fast again from so many places at once.
constexpr int kStreams = 4;

Extremes extremes(const float* values, int64_t count) {
  constexpr int kChains = 2;
  Vec low[kChains] = {zero(), zero()};
  Vec high[kChains] = {zero(), zero()};
  auto has_nan = hn::FirstN(Tag(), 0);
  const auto take = [&](Vec v, int chain) BRINK_INLINE_LAMBDA {
    low[chain] = hn::Min(low[chain], v);
    high[chain] = hn::Max(high[chain], v);
    has_nan = hn::Or(has_nan, hn::IsNaN(v));
  };
  for (; count >= kChains * kLanes; count -= kChains * kLanes, values += kChains * kLanes) {
    take(load(values), 0);
    take(load(values + kLanes), 1);
  }
  for_vectors(count, [&](int64_t i, int64_t some) BRINK_INLINE_LAMBDA { take(load(values + i, some), 0); });
  if (!hn::AllFalse(Tag(), has_nan)) return {NAN, NAN};
  return {hn::GetLane(hn::MinOfLanes(Tag(), hn::Min(low[0], low[1]))),
          hn::GetLane(hn::MaxOfLanes(Tag(), hn::Max(high[0], high[1])))};
}

HWY_INLINE std::int32_t* words_at(std::byte* data) { return reinterpret_cast<std::int32_t*>(data); }
HWY_INLINE Words even_bytes(Words v) { return hn::And(v, splat_word(0x00FF00FF)); }
HWY_INLINE Words odd_bytes(Words v) {
#if HWY_TARGET == HWY_SCALAR
  return even_bytes(hn::ShiftRight<8>(v));
#else
  return hn::BitCast(IntTag(), hn::ShiftRight<8>(hn::BitCast(hn::Repartition<std::uint16_t, Tag>(), v)));
#endif
}
HWY_INLINE Words flipped_bytes(Words v) { return hn::Xor(v, splat_word(static_cast<std::int32_t>(0x80808080))); }

/// Each row's terms side by side, as unsigned bytes, and then the zero point.
void gather_rows(const DynamicGemm& problem, const std::byte* const* rows, const DynamicTile& tile) {
  const int64_t run = problem.matrix.depth / std::ssize(problem.runs);
  for (int64_t r = 0; r < tile.rows; ++r) {
    std::byte* to = tile.row(r);
    for (const std::int32_t offset : problem.runs) to = std::copy_n(rows[r] + offset, run, to);
    std::fill(to, tile.row(r + 1), static_cast<std::byte>(problem.zero_point));
  }
  if (problem.input_type == ElementType::u8) return;
  for (std::int32_t* word = words_at(tile.data); word != words_at(tile.row(tile.rows)); word += kLanes)
    hn::StoreU(flipped_bytes(load_words(word)), IntTag(), word);
}

/// From gathered rows to the form for bytes, or to the widened one.
void convert_rows(DynamicTile& tile, std::int32_t zero_point) {
  // With the top bit of each half set, neither borrows from the other.
  const Words tops = splat_word(static_cast<std::int32_t>(0x80008000));
  const Words zero_points = splat_word(zero_point * 0x10001);
  const auto centred = [&](Words halves)
                           BRINK_INLINE_LAMBDA { return hn::Xor(hn::Or(halves, tops) - zero_points, tops); };
  for (int64_t r = 0; r < tile.rows; ++r) {
    std::int32_t* words = words_at(tile.row(r));
    std::int32_t* odd_words = words_at(tile.row(kTileRows + r));
    Words total = splat_word(0);
    for (int64_t i = 0; i < tile.row_bytes / 4; i += kLanes) {
      const Words levels = load_words(words + i);
      const Words even = centred(even_bytes(levels));
      const Words odd = centred(odd_bytes(levels));
      add_dot<Dot::pairs>(total, even, splat_word(0x10001));
      add_dot<Dot::pairs>(total, odd, splat_word(0x10001));
      hn::StoreU(tile.form == DynamicTile::Form::bytes ? flipped_bytes(levels) : even, IntTag(), words + i);
      if (tile.form == DynamicTile::Form::widened) hn::StoreU(odd, IntTag(), odd_words + i);
    }
    tile.totals[r] = hn::GetLane(hn::SumOfLanes(IntTag(), total));
  }
}

void prepare_tile(const DynamicGemm& problem, const std::byte* const* rows, DynamicTile& tile) {
  const std::int32_t zero_point = problem.zero_point + sign_offset(problem.input_type);
  gather_rows(problem, rows, tile);
  tile.form = has_byte_dot(problem.matrix.isa) ? DynamicTile::Form::bytes : DynamicTile::Form::widened;
#if HWY_TARGET == HWY_AVX2
  if (tile.form == DynamicTile::Form::widened && tile.rows > 1) {
    if (short_sums::prepare(tile, zero_point, *reinterpret_cast<const ByteMatrix::Spread*>(problem.weights))) return;
    gather_rows(problem, rows, tile);
  }
#endif
  convert_rows(tile, zero_point);
}

/// The sums of kRows rows from `first` on, with the weights as they are packed.
template <Dot kDot, int kRows>
HWY_NOINLINE void multiply_rows(const DynamicTile& tile, int64_t first, DynamicPanel& panel, std::int32_t* result) {
  Words sums[kRows * kVectors];
  BRINK_UNROLL
  for (Words& sum : sums) sum = splat_word(0);
  const int64_t row_words = tile.row_bytes / 4;
  const auto add = [&](const std::int32_t* terms, const auto& weights_at) BRINK_INLINE_LAMBDA {
    Words weights[kVectors];
    BRINK_UNROLL
    for (int v = 0; v < kVectors; ++v) weights[v] = weights_at(v * kLanes);
    BRINK_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Words inputs = splat_word(terms[r * row_words]);
      // x86 takes the unsigned bytes first, and those are the weights here.
      BRINK_UNROLL
      for (int v = 0; v < kVectors; ++v) add_dot<kDot>(sums[r * kVectors + v], weights[v], inputs);
    }
  };
  const char* prefetch = panel.prefetch;
  const std::int32_t* weights = panel.weights;
  const std::int32_t* terms = words_at(tile.row(first));
  for (const std::int32_t* end = terms + panel.words; terms != end; ++terms, weights += kWidth) {
    if constexpr (kDot == Dot::bytes) {
      add(terms, [&](int64_t at) BRINK_INLINE_LAMBDA { return load_words(weights + at); });
    } else {
      add(terms, [&](int64_t at) BRINK_INLINE_LAMBDA { return even_bytes(load_words(weights + at)); });
      add(terms + kTileRows * row_words,
          [&](int64_t at) BRINK_INLINE_LAMBDA { return odd_bytes(load_words(weights + at)); });
    }
    // With more rows there are more tiles, each of which has less to fetch.
    BRINK_UNROLL
    for (int64_t line = 0; line < (kRows < kTileRows ? kWidth * 4 : 1); line += 64) __builtin_prefetch(prefetch + line);
    prefetch += panel.prefetch_step;
  }
  if (first == 0) panel.prefetch = prefetch;
  BRINK_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) hn::StoreU(sums[i], IntTag(), result + first * kWidth + i * kLanes);
}

/// The sums of one row with kStreams panels that are `step` words apart.
template <Dot kDot>
HWY_NOINLINE void multiply_streams(const DynamicTile& tile, const std::int32_t* weights, int64_t step, int64_t words,
                                   std::int32_t* result) {
  Words sums[kStreams * kVectors];
  BRINK_UNROLL
  for (Words& sum : sums) sum = splat_word(0);
  const std::int32_t* terms = words_at(tile.row(0));
  const std::int32_t* odd_terms = words_at(tile.row(kTileRows));
  for (int64_t word = 0; word < words; ++word, weights += kWidth) {
    BRINK_UNROLL
    for (int i = 0; i < kStreams * kVectors; ++i) {
      const Words own = load_words(weights + i / kVectors * step + i % kVectors * kLanes);
      add_dot<kDot>(sums[i], kDot == Dot::bytes ? own : even_bytes(own), splat_word(terms[word]));
      if constexpr (kDot != Dot::bytes) add_dot<kDot>(sums[i], odd_bytes(own), splat_word(odd_terms[word]));
    }
  }
  BRINK_UNROLL
  for (int i = 0; i < kStreams * kVectors; ++i) hn::StoreU(sums[i], IntTag(), result + i * kLanes);
}

HWY_INLINE void multiply_tile(const DynamicTile& tile, DynamicPanel& panel, std::int32_t* sums) {
#if HWY_TARGET == HWY_AVX2
  if (tile.form == DynamicTile::Form::short_sums) return short_sums::kByRows[tile.rows - 2](tile, panel, sums);
#endif
  if constexpr (kMayHaveByteDot) {
    static constexpr std::array kBytes{multiply_rows<Dot::bytes, 1>, multiply_rows<Dot::bytes, 2>,
                                       multiply_rows<Dot::bytes, 3>, multiply_rows<Dot::bytes, 4>,
                                       multiply_rows<Dot::bytes, 5>, multiply_rows<Dot::bytes, kTileRows>};
    if (tile.form == DynamicTile::Form::bytes) return kBytes[tile.rows - 1](tile, 0, panel, sums);
  }
  static constexpr std::array kWidened{multiply_rows<Dot::pairs, 1>, multiply_rows<Dot::pairs, 2>,
                                       multiply_rows<Dot::pairs, kWidenedRows>};
  for (int64_t first = 0; first < tile.rows; first += kWidenedRows)
    kWidened[std::min<int64_t>(kWidenedRows, tile.rows - first) - 1](tile, first, panel, sums);
}

/// Turns the sums of one panel's columns into results.
class ColumnWriter {
 public:
  HWY_INLINE ColumnWriter(const DynamicGemm& problem, int64_t first)
      : activation_(problem.activation), first_(first), count_(problem.matrix.columns - first) {
    const std::byte* zero_points = problem.weights + sizeof(ByteMatrix::Spread) + first;
    const auto* column_sums = reinterpret_cast<const std::int32_t*>(problem.weights + problem.matrix.sums_offset());
    const std::span<const float> scales = problem.weight_scales;
    BRINK_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = v * kLanes;
      const auto of_columns = [&](const float* values) BRINK_INLINE_LAMBDA {
        return values != nullptr && at < count_ ? load(values + first + at, count_ - at) : zero();
      };
      zero_points_[v] =
          load_unsigned<std::uint8_t>(zero_points + at, kLanes) - splat_word(problem.matrix.packing_offset());
      // The form for bytes took 128 off the inputs, and not their zero point.
      shifts_[v] = !has_byte_dot(problem.matrix.isa)
                       ? splat_word(0)
                       : load_words(column_sums + first + at) *
                             splat_word(128 - problem.zero_point - sign_offset(problem.input_type));
      scales_[v] = splat(problem.scale) * (scales.size() == 1 ? splat(scales[0]) : of_columns(scales.data()));
      biases_[v] = of_columns(problem.bias);
    }
  }

  /// `residual` and `output` are by row. The residuals may be null.
  HWY_INLINE void write(const DynamicTile& tile, const std::int32_t* sums, const float* const* residual,
                        float* const* output) const {
    const bool is_plain = count_ >= kWidth && (activation_.kind == Activation::Kind::none || !activation_.is_cheap());
    if (!is_plain) return write_rows<false>(tile, sums, residual, output);
    write_rows<true>(tile, sums, residual, output);
  }

 private:
  /// A plain panel is full, and has no activation to apply.
  template <bool kIsPlain>
  HWY_INLINE void write_rows(const DynamicTile& tile, const std::int32_t* sums, const float* const* residual,
                             float* const* output) const {
    const auto count_of = [&](int v) BRINK_INLINE_LAMBDA { return kIsPlain ? kLanes : count_ - v * kLanes; };
    for (int64_t r = 0, rows = tile.rows; r < rows; ++r, sums += kWidth) {
      const Words total = splat_word(tile.totals[r]);
      Vec results[kVectors];
      BRINK_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Words sum = load_words(sums + v * kLanes) + shifts_[v] - zero_points_[v] * total;
        results[v] = fma(to_floats(sum), scales_[v], biases_[v]);
      }
      if (const float* addend = residual[r]) {
        BRINK_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          if (count_of(v) > 0) results[v] = results[v] + load(addend + first_ + v * kLanes, count_of(v));
        }
      }
      if constexpr (!kIsPlain) activate_if_cheap(activation_, results);
      float* to = output[r] + first_;
      BRINK_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        if (count_of(v) > 0) store(results[v], to + v * kLanes, count_of(v));
      }
    }
  }

  Words zero_points_[kVectors];
  Words shifts_[kVectors];
  Vec scales_[kVectors];
  Vec biases_[kVectors];
  Activation activation_;
  int64_t first_;
  int64_t count_;
};

/// Rows that are prepared together.
struct RowBlock {
  static constexpr int kMostRows = DynamicTile::kMostInBlock * kTileRows;

  DynamicTile* tiles;
  int64_t tile_count;
  int64_t rows;
  std::array<float*, kMostRows> output;
  std::array<const float*, kMostRows> residual;
};

void prepare_block(const DynamicGemm& problem, Range rows, std::byte* scratch, RowBlock& block) {
  const int64_t row_bytes = problem.matrix.row_bytes();
  block.rows = rows.size();
  block.tile_count = (rows.size() + kTileRows - 1) / kTileRows;
  block.tiles = reinterpret_cast<DynamicTile*>(scratch + block.tile_count * 2 * kTileRows * row_bytes);
  int64_t line = rows.begin / problem.width;
  int64_t row = rows.begin % problem.width;
  for (int64_t index = 0; index < block.tile_count; ++index) {
    const Range own = Range{0, rows.size()}.part(index, block.tile_count);
    std::array<const std::byte*, kTileRows> input{};
    for (int64_t i = own.begin; i < own.end; ++i) {
      input[i - own.begin] = problem.input.at(line, row);
      block.output[i] = problem.output.at(line, row);
      block.residual[i] = problem.residual.data != nullptr ? problem.residual.at(line, row) : nullptr;
      if (++row == problem.width) {
        row = 0;
        ++line;
      }
    }
    auto* tile =
        new (block.tiles + index) DynamicTile{scratch + index * 2 * kTileRows * row_bytes, row_bytes, own.size()};
    prepare_tile(problem, input.data(), *tile);
  }
}

void multiply_block(const DynamicGemm& problem, const RowBlock& block, Range panels) {
  // A lone tile reads this far ahead. The processor's own prefetching stops at each page.
  constexpr int64_t kPrefetchBytes = 2048;
  // A slow activation takes a second pass over so many columns, which are still in the cache.
  constexpr int64_t kActivatedColumns = 256;
  const ByteMatrix& matrix = problem.matrix;
  const int64_t words = matrix.words();
  const auto* weights = reinterpret_cast<const std::int32_t*>(problem.weights + matrix.panels_offset());
  const int64_t prefetch_step = (kWidth * 4 + block.tile_count - 1) / block.tile_count;
  const int64_t prefetch_bytes = block.tile_count == 1 ? kPrefetchBytes : words * kWidth * 4;
  Range waiting{panels.begin * kWidth, 0};
  for (int64_t first = panels.begin * kWidth; first < panels.end * kWidth; first += kWidth) {
    DynamicPanel panel{weights + first * words, words, nullptr, prefetch_step};
    panel.prefetch = reinterpret_cast<const char*>(panel.weights) + prefetch_bytes;
    const ColumnWriter writer(problem, first);
    int64_t row = 0;
    for (const DynamicTile& tile : std::span(block.tiles, block.tile_count)) {
      HWY_ALIGN std::int32_t sums[kTileRows * kWidth];
      multiply_tile(tile, panel, sums);
      writer.write(tile, sums, &block.residual[row], &block.output[row]);
      row += tile.rows;
    }
    waiting.end = std::min(first + kWidth, matrix.columns);
    if (problem.activation.is_cheap() || (waiting.size() < kActivatedColumns && first + kWidth < panels.end * kWidth))
      continue;
    activate_rows(without_byte_dot(matrix.isa), problem.activation, std::span(block.output).first(block.rows), waiting);
    waiting.begin = waiting.end;
  }
}

/// Takes a panel from each quarter of them at a time. Returns those that are left over.
Range multiply_row(const DynamicGemm& problem, const RowBlock& block, Range panels) {
  const ByteMatrix& matrix = problem.matrix;
  const int64_t words = matrix.words();
  const auto* weights = reinterpret_cast<const std::int32_t*>(problem.weights + matrix.panels_offset());
  const int64_t apart = panels.size() / kStreams * kWidth;
  auto kernel = multiply_streams<Dot::pairs>;
  if constexpr (kMayHaveByteDot) {
    if (block.tiles->form == DynamicTile::Form::bytes) kernel = multiply_streams<Dot::bytes>;
  }
  const int64_t begin = panels.begin * kWidth;
  for (int64_t first = begin; first < begin + apart; first += kWidth) {
    std::int32_t sums[kStreams * kWidth];
    kernel(*block.tiles, weights + first * words, apart * words, words, sums);
    for (int64_t i = 0; i < kStreams; ++i)
      ColumnWriter(problem, first + i * apart)
          .write(*block.tiles, sums + i * kWidth, block.residual.data(), block.output.data());
  }
  if (!problem.activation.is_cheap() && apart > 0) {
    activate_rows(without_byte_dot(matrix.isa), problem.activation, std::span(block.output).first(1),
                  {begin, std::min(begin + kStreams * apart, matrix.columns)});
  }
  return {panels.end - panels.size() % kStreams, panels.end};
}

void dynamic_gemm(const DynamicGemm& problem, Range rows, Range panels, std::byte* scratch) {
  const int64_t block_rows = problem.matrix.block_rows();
  const int64_t blocks = (rows.size() + block_rows - 1) / block_rows;
  RowBlock block;
  for (int64_t index = 0; index < blocks; ++index) {
    prepare_block(problem, rows.part(index, blocks), scratch, block);
    multiply_block(problem, block, block.rows == 1 ? multiply_row(problem, block, panels) : panels);
  }
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

Extremes extremes(Isa isa, const float* values, int64_t count) { return BRINK_DISPATCH(isa, extremes)(values, count); }

int64_t ByteMatrix::block_rows() const {
  // They stay in the L2 cache beside the weights. With fewer than four tiles, reading those would take too long.
  const int64_t tiles = level2_cache_bytes() / 3 / (DynamicTile::kMostRows * row_bytes());
  return std::clamp<int64_t>(tiles, 4, DynamicTile::kMostInBlock) * DynamicTile::kMostRows;
}

int64_t ByteMatrix::scratch_bytes(int64_t rows) const {
  const int64_t tiles = (std::min(rows, block_rows()) + DynamicTile::kMostRows - 1) / DynamicTile::kMostRows;
  return tiles * (2 * DynamicTile::kMostRows * row_bytes() + (int64_t{sizeof(DynamicTile)} + 63) / 64 * 64);
}

void dynamic_gemm(const DynamicGemm& problem, Range rows, Range panels, std::byte* scratch) {
  BRINK_DISPATCH(problem.matrix.isa, dynamic_gemm)(problem, rows, panels, scratch);
}

}  // namespace brink::kernels
#endif
