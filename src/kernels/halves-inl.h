// Loading floats of 16 bits. Included once for each Highway target.
#if defined(BRINK_KERNELS_HALVES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BRINK_KERNELS_HALVES_INL_H
#undef BRINK_KERNELS_HALVES_INL_H
#else
#define BRINK_KERNELS_HALVES_INL_H
#endif

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {

template <class Element, class Wide>
HWY_INLINE hn::Vec<Wide> load_promoted(Wide wide, const std::byte* from) {
  return hn::PromoteTo(wide, hn::LoadU(hn::Rebind<Element, Tag>(), reinterpret_cast<const Element*>(from)));
}

HWY_INLINE Vec load_f16(const std::byte* from) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)
  return load_promoted<hwy::float16_t>(Tag(), from);
#else
  // Where there is no instruction, Highway's conversion takes infinities and NaN for large numbers.
  const hn::RebindToUnsigned<Tag> words;
  const hn::RebindToSigned<Tag> integers;
  const auto bits = load_promoted<std::uint16_t>(words, from);
  const auto size = hn::BitCast(integers, hn::And(bits, hn::Set(words, 0x7FFF)));
  const auto rebias = hn::Set(integers, (127 - 15) << 23);
  const auto wide =
      hn::ShiftLeft<13>(size) + rebias + hn::IfThenElseZero(hn::Gt(size, hn::Set(integers, 0x7BFF)), rebias);
  const auto denormal = hn::BitCast(integers, hn::ConvertTo(Tag(), size) * splat(0x1p-24F));
  const auto magnitude = hn::IfThenElse(hn::Lt(size, hn::Set(integers, 0x400)), denormal, wide);
  return hn::Or(hn::BitCast(Tag(), magnitude), hn::BitCast(Tag(), hn::ShiftLeft<31>(hn::ShiftRight<15>(bits))));
#endif
}

HWY_INLINE Vec load_bf16(const std::byte* from) {
  return hn::BitCast(Tag(), hn::ShiftLeft<16>(load_promoted<std::uint16_t>(hn::RebindToUnsigned<Tag>(), from)));
}

}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
