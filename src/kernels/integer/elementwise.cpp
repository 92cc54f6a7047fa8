#include "kernels/integer/elementwise.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/integer/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

/// Calls body(input, output, length) for each row.
template <class From = std::byte, class To = std::byte, class Body>
HWY_INLINE void for_rows(RowPairs data, const Body& body) {
  for (; data.rows > 0; --data.rows, data.input += data.input_step, data.output += data.output_step)
    body(reinterpret_cast<const From*>(data.input), reinterpret_cast<To*>(data.output), data.length);
}

void requantize(const RowPairs& data, const Levels& from, const Rounding& to) {
  const Reader reader(from);
  const Writer writer(to);
  for_rows(data, [&](const std::byte* input, std::byte* output, int64_t length) BRINK_INLINE_LAMBDA {
    for_vectors(length, [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
      writer.write(to_floats(reader.centred(input, i, count)) * reader.scale, output, i, count);
    });
  });
}

void quantize(const RowPairs& data, float scale, const Rounding& to) {
  const Writer writer(to);
  for_rows<float>(data, [&](const float* input, std::byte* output, int64_t length) BRINK_INLINE_LAMBDA {
    for_vectors(length, [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
      const Vec steps = load(input + i, count) / splat(scale);
      writer.write(hn::IfThenElse(hn::Eq(steps, steps), steps, writer.low), output, i, count);
    });
  });
}

/// Calls whole(i) for vectors of `Element` that cover a row, of which the last steps back; or single(i) for each
/// element of a row that is shorter than one.
template <class Element, class Whole, class Single>
HWY_INLINE void cover(int64_t length, const Whole& whole, const Single& single) {
  constexpr int64_t kCount = hn::MaxLanes(hn::ScalableTag<Element>());
  if (length < kCount) {
    for (int64_t i = 0; i < length; ++i) single(i);
    return;
  }
  for (int64_t i = 0; i < length - kCount; i += kCount) whole(i);
  whole(length - kCount);
}

template <class From, class To>
void flip_and_widen(const RowPairs& data, std::int32_t flip) {
  const hn::ScalableTag<To> wide;
  const hn::Rebind<From, decltype(wide)> narrow;
  const auto bits = hn::Set(narrow, static_cast<From>(flip));
  for_rows<From, To>(data, [&](const From* input, To* output, int64_t length) BRINK_INLINE_LAMBDA {
    cover<To>(
        length,
        [&](int64_t i) BRINK_INLINE_LAMBDA {
          const auto flipped = hn::Xor(hn::LoadU(narrow, input + i), bits);
          if constexpr (sizeof(From) == sizeof(To)) {
            hn::StoreU(flipped, wide, output + i);
          } else {
            hn::StoreU(hn::PromoteTo(wide, flipped), wide, output + i);
          }
        },
        [&](int64_t i) BRINK_INLINE_LAMBDA { output[i] = static_cast<From>(input[i] ^ flip); });
  });
}

void retype(const RowPairs& data, ElementType from, ElementType to) {
  const std::int32_t flip = std::abs(retyping_offset(from, to));
  if (is_byte(to)) return flip_and_widen<std::uint8_t, std::uint8_t>(data, flip);
  if (is_byte(from)) return flip_and_widen<std::uint8_t, std::uint16_t>(data, flip);
  flip_and_widen<std::uint16_t, std::uint16_t>(data, flip);
}

template <class From, class To>
void look_up_each(const RowPairs& data, std::int32_t sign, const std::byte* table) {
  for_rows<From, To>(data, [&](const From* input, To* output, int64_t length) BRINK_INLINE_LAMBDA {
    for (int64_t i = 0; i < length; ++i) output[i] = reinterpret_cast<const To*>(table)[input[i] ^ sign];
  });
}

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
using ByteTag = hn::ScalableTag<std::uint8_t>;

HWY_INLINE hn::Vec<ByteTag> entries(const std::uint8_t* table, hn::Vec<ByteTag> index) {
#if HWY_TARGET == HWY_AVX3
  // The table as 128 pairs of bytes, of which one permutation reaches half.
  const auto pair_at = [&](__m512i byte) BRINK_INLINE_LAMBDA {
    const __m512i pair = _mm512_srli_epi16(byte, 1);
    const auto half = [&](const std::uint8_t* from) BRINK_INLINE_LAMBDA {
      return _mm512_permutex2var_epi16(_mm512_loadu_si512(from), pair, _mm512_loadu_si512(from + 64));
    };
    return _mm512_mask_blend_epi16(_mm512_test_epi16_mask(byte, _mm512_set1_epi16(0x80)), half(table),
                                   half(table + 128));
  };
  const __m512i for_even = pair_at(index.raw);
  const __m512i for_odd = pair_at(_mm512_srli_epi16(index.raw, 8));
  constexpr __mmask64 kOdd = 0xAAAAAAAAAAAAAAAA;
  return {_mm512_mask_blend_epi8(_mm512_test_epi8_mask(index.raw, _mm512_set1_epi8(1)),
                                 _mm512_mask_blend_epi8(kOdd, for_even, _mm512_slli_epi16(for_odd, 8)),
                                 _mm512_mask_blend_epi8(kOdd, _mm512_srli_epi16(for_even, 8), for_odd))};
#elif HWY_TARGET == HWY_NEON
  uint8x16_t found = vqtbl4q_u8(vld1q_u8_x4(table), index.raw);
  BRINK_UNROLL
  for (int first = 64; first < 256; first += 64)
    found = vqtbx4q_u8(found, vld1q_u8_x4(table + first), vsubq_u8(index.raw, vdupq_n_u8(first)));
  return hn::Vec<ByteTag>(found);
#else
  // A shuffle reaches 16 entries, and gives zero where the top bit of the index is set.
  const ByteTag bytes;
  auto found = hn::Zero(bytes);
  BRINK_UNROLL
  for (int first = 0; first < 256; first += 16, index = index - hn::Set(bytes, 16)) {
    const auto within = hn::SaturatedAdd(index, hn::Set(bytes, 0x70));
    found = hn::Or(found, hn::TableLookupBytesOr0(hn::LoadDup128(bytes, table + first), within));
  }
  return found;
#endif
}

void look_up_bytes(const RowPairs& data, std::int32_t sign, const std::byte* given) {
  // An aligned copy that no store can reach, so that it stays in registers.
  HWY_ALIGN std::uint8_t table[256];
  std::memcpy(table, given, sizeof table);
  const auto bits = hn::Set(ByteTag(), static_cast<std::uint8_t>(sign));
  for_rows<std::uint8_t, std::uint8_t>(
      data, [&](const std::uint8_t* input, std::uint8_t* output, int64_t length) BRINK_INLINE_LAMBDA {
        cover<std::uint8_t>(
            length,
            [&](int64_t i) BRINK_INLINE_LAMBDA {
              hn::StoreU(entries(table, hn::Xor(hn::LoadU(ByteTag(), input + i), bits)), ByteTag(), output + i);
            },
            [&](int64_t i) BRINK_INLINE_LAMBDA { output[i] = table[input[i] ^ sign]; });
      });
}
#else
constexpr auto look_up_bytes = look_up_each<std::uint8_t, std::uint8_t>;
#endif

void look_up(const RowPairs& data, ElementType from, const std::byte* table, ElementType to) {
  const auto kernel =
      is_byte(from)
          ? (is_byte(to) ? look_up_bytes : look_up_each<std::uint8_t, std::uint16_t>)
          : (is_byte(to) ? look_up_each<std::uint16_t, std::uint8_t> : look_up_each<std::uint16_t, std::uint16_t>);
  kernel(data, sign_offset(from), table);
}

/// One row of an operand. Differences of levels are whole numbers, which floats hold exactly.
struct OperandRow {
  HWY_INLINE OperandRow(const Reader& reader, const IntegerBinary::Operand& operand, int64_t row)
      : reader(reader), data(operand.data + row * operand.row_step), repeated(operand.repeated), first(zero()) {
    if (repeated) first = splat(static_cast<float>(hn::GetLane(reader.centred(data, 0, 1))));
  }
  HWY_INLINE Vec at(int64_t index, int64_t count) const {
    return repeated ? first : to_floats(reader.centred(data, index, count));
  }

  const Reader& reader;
  const std::byte* data;
  bool repeated;
  Vec first;
};

template <Arithmetic kArithmetic>
void combine(const IntegerBinary problem) {
  const Reader left(problem.a.levels);
  const Reader right(problem.b.levels);
  const Writer writer(problem.rounding);
  for (int64_t row = 0; row < problem.rows; ++row) {
    const OperandRow a(left, problem.a, row);
    const OperandRow b(right, problem.b, row);
    std::byte* output = problem.output + row * problem.output_step;
    for_vectors(problem.length, [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
      const Vec x = a.at(i, count) * left.scale;
      const Vec y = b.at(i, count);
      writer.write(kArithmetic == Arithmetic::add   ? fma(y, right.scale, x)
                   : kArithmetic == Arithmetic::mul ? x * (y * right.scale)
                   : kArithmetic == Arithmetic::min ? hn::Min(x, y * right.scale)
                   : kArithmetic == Arithmetic::max ? hn::Max(x, y * right.scale)
                                                    : leaky_relu(x, y * right.scale),
                   output, i, count);
    });
  }
}

void integer_binary(IntegerBinary problem) {
  using enum Arithmetic;
  if (problem.arithmetic == sub) problem.b.levels.scale = -problem.b.levels.scale;
  (problem.arithmetic == mul     ? combine<mul>
   : problem.arithmetic == min   ? combine<min>
   : problem.arithmetic == max   ? combine<max>
   : problem.arithmetic == prelu ? combine<prelu>
                                 : combine<add>)(problem);
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

void requantize(Isa isa, const RowPairs& data, const Levels& from, const Rounding& to) {
  BRINK_DISPATCH(isa, requantize)(data, from, to);
}

void quantize(Isa isa, const RowPairs& data, float scale, const Rounding& to) {
  BRINK_DISPATCH(isa, quantize)(data, scale, to);
}

void retype(Isa isa, const RowPairs& data, ElementType from, ElementType to) {
  BRINK_DISPATCH(isa, retype)(data, from, to);
}

void look_up(Isa isa, const RowPairs& data, ElementType from, const std::byte* table, ElementType to) {
  BRINK_DISPATCH(isa, look_up)(data, from, table, to);
}

void integer_binary(Isa isa, const IntegerBinary& problem) { BRINK_DISPATCH(isa, integer_binary)(problem); }

}  // namespace brink::kernels
#endif
