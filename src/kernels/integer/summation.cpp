#include "kernels/integer/summation.h"

#include <bit>

#include "kernels/pack.h"

namespace brink::kernels {
namespace {

/// Writes one column of a panel that is `width` wide.
template <class Weight, int kPerWord>
void pack_column(const Summation& summation, const UnpackedIntegers& matrix, int64_t column, int64_t width,
                 std::int32_t* packed) {
  constexpr int kBits = kPerWord == 4 ? 8 : 16;
  const Weight* weights = reinterpret_cast<const Weight*>(matrix.data) + column * matrix.column_step;
  const std::int32_t zero_point = matrix.zero_points[column];
  packed[0] = std::bit_cast<std::int32_t>(matrix.multipliers[column]);
  packed[width] = std::bit_cast<std::int32_t>(matrix.biases[column]);
  packed += Summation::kHeaderRows * width;
  for (int64_t run = 0; run < summation.runs(); ++run) {
    const Range words = summation.words_of(run);
    const bool splits = summation.splits_weights;
    const bool is_high = summation.is_high(run);
    std::int32_t* start = packed;
    packed += width;
    std::uint32_t total = 0;
    for (const std::int32_t *slot = matrix.slots.data() + words.begin * kPerWord, *end = slot + words.size() * kPerWord;
         slot != end; slot += kPerWord, packed += width) {
      std::uint32_t word = 0;
#pragma GCC unroll 4
      for (int i = 0; i < kPerWord; ++i) {
        std::int32_t weight = slot[i] == UnpackedIntegers::kEmpty ? 0 : weights[slot[i]] - zero_point;
        if (sizeof(Weight) == 2 && splits) weight = is_high ? (weight + 128) >> 8 : ((weight + 128) & 255) - 128;
        total += weight;
        word |= (weight & ((1U << kBits) - 1)) << (i * kBits);
      }
      *packed = static_cast<std::int32_t>(word);
    }
    *start = static_cast<std::int32_t>(total * static_cast<std::uint32_t>(-matrix.input_zero_point));
  }
}

using PackColumn = void (*)(const Summation&, const UnpackedIntegers&, int64_t, int64_t, std::int32_t*);

template <class Weight>
PackColumn packer_for(int64_t per_word) {
  return per_word == 4 ? pack_column<Weight, 4> : per_word == 2 ? pack_column<Weight, 2> : pack_column<Weight, 1>;
}

}  // namespace

void pack_integers(Isa isa, const Summation& summation, const UnpackedIntegers& matrix, PackedFor kernel,
                   std::int32_t* packed) {
  const PackColumn pack = matrix.type == ElementType::i8    ? packer_for<std::int8_t>(summation.per_word)
                          : matrix.type == ElementType::u8  ? packer_for<std::uint8_t>(summation.per_word)
                          : matrix.type == ElementType::i16 ? packer_for<std::int16_t>(summation.per_word)
                                                            : packer_for<std::uint16_t>(summation.per_word);
  const Panels panels(isa, matrix.columns);
  for (int64_t panel = 0, first = 0; first < matrix.columns; ++panel) {
    const int64_t width = kernel == PackedFor::gemm ? panels.width(panel) : lanes(isa);
    if (kernel == PackedFor::depthwise_image) first = std::min(first, matrix.columns - width);
    const int64_t real = std::min(width, matrix.columns - first);
    if (real < width) std::fill_n(packed, width * summation.packed_rows(), 0);
    for (int64_t i = 0; i < real; ++i) pack(summation, matrix, first + i, width, packed + i);
    packed += width * summation.packed_rows();
    first += width;
  }
}

}  // namespace brink::kernels
