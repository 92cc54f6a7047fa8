// Lays weights out for dynamic_gemm(), and measures them.
#include <algorithm>
#include <new>

#include "kernels/integer/dynamic_gemm.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/dynamic_pack.cpp"
#include <hwy/foreach_target.h>

#include "kernels/integer/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanelWidth = kLanes * (kHas32Registers ? 4 : 2);
constexpr int kSpreadLevels = ByteMatrix::Spread::kLevels;

/// Term k of a vector of columns, as unsigned bytes. The centre stands for those that the matrix lacks.
HWY_INLINE Words load_term(const ByteMatrix& matrix, const UnpackedBytes& source, int64_t k, int64_t column,
                           std::int32_t centre) {
  const int64_t count = std::min(kLanes, matrix.columns - column);
  if (k >= matrix.depth || count <= 0) return splat_word(centre);
  const std::byte* from = source.data + source.offsets[k] + column * source.column_step;
  const std::int32_t flip = sign_offset(source.type);
  if (source.column_step == 1 && count == kLanes)
    return hn::Xor(load_unsigned<std::uint8_t>(from, kLanes), splat_word(flip));
  std::int32_t terms[kLanes];
  for (int64_t i = 0; i < kLanes; ++i)
    terms[i] = i < count ? std::to_integer<std::int32_t>(from[i * source.column_step]) ^ flip : centre;
  return load_words(terms);
}

/// Packs one vector of columns, returns their sums, and raises `most` to their squares.
HWY_INLINE Words pack_columns(const ByteMatrix& matrix, const UnpackedBytes& source, int64_t column,
                              std::int32_t centre, std::int32_t* packed, Words (&most)[kSpreadLevels]) {
  const Words offset = splat_word(matrix.packing_offset());
  Words total = splat_word(0);
  Words squares[kSpreadLevels][2];
  for (auto& halves : squares) halves[0] = halves[1] = splat_word(0);
  for (int64_t index = 0, words = matrix.words(); index < words; ++index, packed += kPanelWidth) {
    Words word = splat_word(0);
    Words own[2] = {splat_word(0), splat_word(0)};
    BRINK_UNROLL
    for (int i = 3; i >= 0; --i) {
      const Words term = load_term(matrix, source, index * 4 + i, column, centre);
      const Words distance = term - splat_word(centre);
      own[i / 2] = own[i / 2] + distance * distance;
      total = total + (term - offset);
      word = hn::Or(hn::ShiftLeft<8>(word), hn::Xor(term, offset));
    }
    hn::StoreU(word, IntTag(), packed);
    BRINK_UNROLL
    for (int level = 0; level < kSpreadLevels; ++level) {
      const bool begins_run = index % (2 << level) == 0;
      BRINK_UNROLL
      for (int half = 0; half < 2; ++half) {
        squares[level][half] = begins_run ? own[half] : squares[level][half] + own[half];
        most[level] = hn::Max(most[level], squares[level][half]);
      }
    }
  }
  return total;
}

void pack_bytes(const ByteMatrix& matrix, const UnpackedBytes& source, std::byte* packed) {
  auto* spread = new (packed) ByteMatrix::Spread;
  const int64_t padded_columns = matrix.padded_columns();
  std::byte* zero_points = packed + sizeof *spread;
  std::fill(zero_points, packed + matrix.panels_offset(), std::byte{});
  int64_t total = 0;
  for (int64_t column = 0; column < matrix.columns; ++column) {
    const std::byte given =
        source.zero_points.empty() ? std::byte{} : source.zero_points[column % source.zero_points.size()];
    zero_points[column] = given ^ static_cast<std::byte>(sign_offset(source.type));
    total += std::to_integer<int64_t>(zero_points[column]);
  }
  spread->centre = static_cast<std::int32_t>(total / matrix.columns);

  auto* panels = reinterpret_cast<std::int32_t*>(packed + matrix.panels_offset());
  auto* sums = reinterpret_cast<std::int32_t*>(packed + matrix.sums_offset());
  Words most[kSpreadLevels];
  for (Words& squares : most) squares = splat_word(0);
  for (int64_t column = 0; column < padded_columns; column += kLanes) {
    std::int32_t* first = panels + column / kPanelWidth * kPanelWidth * matrix.words() + column % kPanelWidth;
    const Words sum = pack_columns(matrix, source, column, spread->centre, first, most);
    if (has_byte_dot(matrix.isa)) hn::StoreU(sum, IntTag(), sums + column);
  }
  for (int level = 0; level < kSpreadLevels; ++level)
    spread->squares[level] = hn::GetLane(hn::MaxOfLanes(IntTag(), most[level]));
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

void pack_bytes(const ByteMatrix& matrix, const UnpackedBytes& source, std::byte* packed) {
  BRINK_DISPATCH(matrix.isa, pack_bytes)(matrix, source, packed);
}

}  // namespace brink::kernels
#endif
