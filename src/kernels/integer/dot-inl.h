// Dot products within lanes of 32 bits. Included once for each Highway target.
#if defined(BRINK_KERNELS_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BRINK_KERNELS_DOT_INL_H
#undef BRINK_KERNELS_DOT_INL_H
#else
#define BRINK_KERNELS_DOT_INL_H
#endif

#include "kernels/integer/levels-inl.h"
#include "kernels/integer/summation.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {

enum class Dot : std::uint8_t {
  /// Two i16 by two i16. Unlike x86's older product of bytes, it never saturates.
  pairs,
  /// The same, in VNNI's one instruction.
  fused_pairs,
  bytes,
};

constexpr bool kMayHaveVnni = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;
constexpr bool kMayHaveByteDot = kMayHaveVnni || HWY_TARGET == HWY_NEON;

/// Adds the products of the parts of each lane to its sum, which wraps around. Highway has no target for the dot
/// product extensions, and a compiler will not inline their intrinsics into one that lacks them; so they are in
/// assembly.
template <Dot kDot>
HWY_INLINE void add_dot(Words& sum, Words inputs, Words weights) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kDot == Dot::bytes) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(inputs.raw), "v"(weights.raw));
  } else if constexpr (kDot == Dot::fused_pairs) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(inputs.raw), "v"(weights.raw));
  } else {
    asm("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(_mm512_madd_epi16(inputs.raw, weights.raw)));
  }
#elif HWY_TARGET == HWY_AVX2
  if constexpr (kDot == Dot::bytes) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(inputs.raw), "x"(weights.raw));
  } else if constexpr (kDot == Dot::fused_pairs) {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(inputs.raw), "x"(weights.raw));
  } else {
    asm("vpaddd %1, %0, %0" : "+x"(sum.raw) : "x"(_mm256_madd_epi16(inputs.raw, weights.raw)));
  }
#elif HWY_TARGET == HWY_SSE4
  sum.raw = _mm_add_epi32(sum.raw, _mm_madd_epi16(inputs.raw, weights.raw));
#elif HWY_TARGET == HWY_NEON
  if constexpr (kDot == Dot::bytes) {
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(inputs.raw), "w"(weights.raw));
  } else {
    sum.raw = vmlal_s16(sum.raw, vmovn_s32(inputs.raw), vmovn_s32(weights.raw));
    sum.raw = vmlal_s16(sum.raw, vshrn_n_s32(inputs.raw, 16), vshrn_n_s32(weights.raw, 16));
  }
#else
  const auto low = [](Words v) { return hn::ShiftRight<16>(hn::ShiftLeft<16>(v)); };
  sum = sum + low(inputs) * low(weights) + hn::ShiftRight<16>(inputs) * hn::ShiftRight<16>(weights);
#endif
}

/// Calls run.template operator()<Dot>() with the best one for the words of a summation.
template <class Run>
HWY_INLINE void with_dot(Isa isa, const Summation& summation, const Run& run) {
  if constexpr (kMayHaveByteDot) {
    if (summation.per_word == 4) return run.template operator()<Dot::bytes>();
  }
  if constexpr (kMayHaveVnni) {
    if (has_byte_dot(isa)) return run.template operator()<Dot::fused_pairs>();
  }
  run.template operator()<Dot::pairs>();
}

/// Calls add(weights, words, factor) for each run of words in a packed panel of `width` columns. Its weights start with
/// the sums' first values, and its sums count `factor` times.
template <class Add>
HWY_INLINE void for_runs(const Summation& summation, const std::int32_t* panel, int64_t width, const Add& add) {
  const std::int32_t* weights = panel + Summation::kHeaderRows * width;
  for (int64_t run = 0; run < summation.runs(); ++run) {
    const Range words = summation.words_of(run);
    add(weights, words, summation.is_high(run) ? 256.0F : 1.0F);
    weights += (words.size() + 1) * width;
  }
}

}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
