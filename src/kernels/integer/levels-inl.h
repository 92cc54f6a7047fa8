// Loading and storing integers of 8 and 16 bits, one in each lane of 32. Included once for each Highway target.
#if defined(BRINK_KERNELS_LEVELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BRINK_KERNELS_LEVELS_INL_H
#undef BRINK_KERNELS_LEVELS_INL_H
#else
#define BRINK_KERNELS_LEVELS_INL_H
#endif

#include "kernels/integer/levels.h"
#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {

using IntTag = hn::RebindToSigned<Tag>;
using Words = hn::Vec<IntTag>;

HWY_INLINE Words splat_word(std::int32_t value) { return hn::Set(IntTag(), value); }
HWY_INLINE Words load_words(const std::int32_t* from) { return hn::LoadU(IntTag(), from); }
HWY_INLINE Vec load_floats(const std::int32_t* from) { return hn::BitCast(Tag(), load_words(from)); }
HWY_INLINE Vec to_floats(Words v) { return hn::ConvertTo(Tag(), v); }

/// Touches only the first `count` elements, if that is less than a vector.
template <class Unsigned>
HWY_INLINE Words load_unsigned(const std::byte* from, int64_t count) {
  const hn::Rebind<Unsigned, Tag> narrow;
  const auto* typed = reinterpret_cast<const Unsigned*>(from);
  if (HWY_LIKELY(count >= kLanes)) return hn::PromoteTo(IntTag(), hn::LoadU(narrow, typed));
#if HWY_TARGET == HWY_AVX3
  return hn::PromoteTo(IntTag(), hn::MaskedLoad(hn::FirstN(narrow, count), narrow, typed));
#else
  std::int32_t part[kLanes] = {};
  for (int64_t i = 0; i < count; ++i) part[i] = typed[i];
  return load_words(part);
#endif
}

/// Stores the low bits of the first `count` lanes.
template <class Unsigned>
HWY_INLINE void store_low(Words v, std::byte* to, int64_t count) {
  const hn::Rebind<Unsigned, Tag> narrow;
  auto* typed = reinterpret_cast<Unsigned*>(to);
#if HWY_TARGET == HWY_AVX3
  hn::Vec<decltype(narrow)> low;
  if constexpr (sizeof(Unsigned) == 1) {
    low.raw = _mm512_maskz_cvtepi32_epi8(0xFFFF, v.raw);
  } else {
    low.raw = _mm512_maskz_cvtepi32_epi16(0xFFFF, v.raw);
  }
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(low, narrow, typed);
  hn::BlendedStore(low, hn::FirstN(narrow, count), narrow, typed);
#else
  const auto low = hn::TruncateTo(narrow, hn::BitCast(hn::RebindToUnsigned<Tag>(), v));
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(low, narrow, typed);
  Unsigned part[kLanes];
  hn::StoreU(low, narrow, part);
  for (int64_t i = 0; i < count; ++i) typed[i] = part[i];
#endif
}

/// Levels, ready in registers.
struct Reader {
  HWY_INLINE explicit Reader(const Levels& levels)
      : wide(!is_byte(levels.type)),
        sign(splat_word(sign_offset(levels.type))),
        zero_point(splat_word(levels.zero_point + sign_offset(levels.type))),
        scale(splat(levels.scale)) {}

  /// The elements from `index` on, less the zero point.
  HWY_INLINE Words centred(const std::byte* row, int64_t index, int64_t count) const {
    const Words bits =
        wide ? load_unsigned<std::uint16_t>(row + 2 * index, count) : load_unsigned<std::uint8_t>(row + index, count);
    return hn::Xor(bits, sign) - zero_point;
  }

  bool wide;
  Words sign;
  Words zero_point;
  Vec scale;
};

/// A Rounding, ready in registers.
struct Writer {
  HWY_INLINE explicit Writer(const Rounding& rounding)
      : bytes(is_byte(rounding.type)     ? 1
              : is_levels(rounding.type) ? 2
                                         : 4),
        low(splat(rounding.low)),
        high(splat(rounding.high)),
        zero_point(splat_word(rounding.zero_point)) {}

  /// Only the low 16 bits of each lane count.
  HWY_INLINE Words round(Vec steps) const {
    // Adding 1.5 * 2^23 rounds to a whole number, and leaves that in the low bits.
    return hn::BitCast(IntTag(), hn::Min(hn::Max(steps, low), high) + splat(0x1.8p23F)) + zero_point;
  }

  HWY_INLINE void write(Vec steps, std::byte* row, int64_t index, int64_t count) const {
    if (HWY_LIKELY(bytes == 1)) return store_low<std::uint8_t>(round(steps), row + index, count);
    if (bytes == 2) return store_low<std::uint16_t>(round(steps), row + 2 * index, count);
    store(clamp(steps, low, high), reinterpret_cast<float*>(row) + index, count);
  }

  int bytes;
  Vec low;
  Vec high;
  Words zero_point;
};

}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
