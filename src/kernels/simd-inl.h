// Vector helpers for the kernels. Included once for each Highway target.
#if defined(BRINK_KERNELS_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BRINK_KERNELS_SIMD_INL_H
#undef BRINK_KERNELS_SIMD_INL_H
#else
#define BRINK_KERNELS_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <cstring>
#include <limits>

#include "kernels/activation.h"

#ifndef BRINK_UNROLL
#ifdef BRINK_SANITIZED
#define BRINK_UNROLL  // Checks in unrolled loops take minutes to compile.
#else
#define BRINK_UNROLL _Pragma("GCC unroll 32")
#endif
#define BRINK_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))
#endif

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;

constexpr int64_t kLanes = hn::MaxLanes(Tag());
constexpr bool kHas32Registers = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vec zero() { return hn::Zero(Tag()); }
HWY_INLINE Vec splat(float value) { return hn::Set(Tag(), value); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(Tag(), from); }
HWY_INLINE void store(Vec v, float* to) { hn::StoreU(v, Tag(), to); }
/// a * b + c
HWY_INLINE Vec fma(Vec a, Vec b, Vec c) { return hn::MulAdd(a, b, c); }
HWY_INLINE float sum_of_lanes(Vec v) { return hn::GetLane(hn::SumOfLanes(Tag(), v)); }

/// Touches only the first `count` floats, if that is less than a vector. The other lanes are zero.
HWY_INLINE Vec load(const float* from, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return load(from);
#if HWY_MEM_OPS_MIGHT_FAULT
  float part[kLanes] = {};
  for (int64_t i = 0; i < count; ++i) part[i] = from[i];
  return load(part);
#else
  return hn::MaskedLoad(hn::FirstN(Tag(), count), Tag(), from);
#endif
}

#if HWY_TARGET != HWY_SCALAR
/// Stores fewer floats than `v` has, one power of two at a time.
template <class Part>
HWY_INLINE void store_in_halves(Part, hn::Vec<Part> v, float* to, int64_t count) {
  if constexpr (hn::MaxLanes(Part()) > 1) {
    const hn::Half<Part> half;
    constexpr int64_t kHalf = hn::MaxLanes(hn::Half<Part>());
    auto rest = hn::LowerHalf(half, v);
    if ((count & kHalf) != 0) {
      hn::StoreU(rest, half, to);
      rest = hn::UpperHalf(half, v);
      to += kHalf;
    }
    store_in_halves(half, rest, to, count);
  }
}
#endif

HWY_INLINE void store(Vec v, float* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return store(v, to);
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(v, hn::FirstN(Tag(), count), Tag(), to);
#elif HWY_TARGET != HWY_SCALAR
  // AVX2 has a masked store, but AMD's takes some forty operations.
  store_in_halves(Tag(), v, to, count);
#endif
}

/// `v` in the first `count` lanes, and `rest` in the others.
HWY_INLINE Vec first_lanes(Vec v, int64_t count, Vec rest) {
  return count >= kLanes ? v : hn::IfThenElse(hn::FirstN(Tag(), count), v, rest);
}

// A NaN in x stays one. x86 returns the second operand then; elsewhere Highway's Max and Min prefer the number.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
HWY_INLINE Vec at_least(Vec x, Vec bound) { return hn::Max(bound, x); }
HWY_INLINE Vec at_most(Vec x, Vec bound) { return hn::Min(bound, x); }
#else
HWY_INLINE Vec at_least(Vec x, Vec bound) { return hn::IfThenElse(hn::Lt(x, bound), bound, x); }
HWY_INLINE Vec at_most(Vec x, Vec bound) { return hn::IfThenElse(hn::Gt(x, bound), bound, x); }
#endif
HWY_INLINE Vec clamp(Vec x, Vec low, Vec high) { return at_most(at_least(x, low), high); }

/// NaN if either is.
HWY_INLINE Vec larger(Vec a, Vec b) { return hn::IfThenElse(hn::Eq(b, b), at_least(a, b), b); }
HWY_INLINE Vec smaller(Vec a, Vec b) { return hn::IfThenElse(hn::Eq(b, b), at_most(a, b), b); }

HWY_INLINE Vec leaky_relu(Vec x, Vec slope) { return hn::IfThenElse(hn::Lt(x, zero()), x * slope, x); }
HWY_INLINE Vec hard_swish(Vec x) { return x * clamp(fma(x, splat(1.0F / 6), splat(0.5F)), zero(), splat(1)); }

/// Applies a cheap activation to accumulators, and leaves them alone for any other.
template <size_t kCount>
HWY_INLINE void activate_if_cheap(const Activation& activation, Vec (&values)[kCount]) {
  if (activation.kind == Activation::Kind::clamp) {
    const Vec low = splat(activation.alpha);
    const Vec high = splat(activation.beta);
    BRINK_UNROLL
    for (Vec& value : values) value = clamp(value, low, high);
  } else if (activation.kind == Activation::Kind::leaky_relu) {
    const Vec slope = splat(activation.alpha);
    BRINK_UNROLL
    for (Vec& value : values) value = leaky_relu(value, slope);
  } else if (activation.kind == Activation::Kind::hard_swish) {
    BRINK_UNROLL
    for (Vec& value : values) value = hard_swish(value);
  }
}

/// Calls body(index, count) for each vector of a row. `count` is a constant for all but a last, partial one.
template <class Body>
HWY_INLINE void for_vectors(int64_t length, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) body(i, kLanes);
  if (i < length) body(i, length - i);
}

/// exp(x) = (1 + r * p) * scale, where `scale` is a power of two. It is infinite from x = 88.4 to 89.
struct ExpParts {
  Vec r;
  Vec p;
  Vec scale;
};

HWY_INLINE ExpParts exp_parts(Vec x) {
  const hn::RebindToSigned<Tag> integers;
  // Adding 1.5 * 2^23 rounds to a whole number n and leaves it in the low bits; the 127 is the exponent's bias.
  const Vec magic = splat(0x1.8p23F + 127);
  const Vec biased = fma(x, splat(1.44269504F), magic);
  const Vec n = biased - magic;
  const Vec scale = hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(integers, biased)));
  // ln 2 in two parts, the first with few enough bits that n times it is exact.
  const Vec r = fma(n, splat(2.12194440e-4F), fma(n, splat(-0.693359375F), x));
  // A minimax fit of (exp(r) - 1) / r on |r| <= ln(2) / 2.
  Vec p = fma(r, splat(0.0082902293F), splat(0.0418983901F));
  p = fma(p, r, splat(0.166676401F));
  p = fma(p, r, splat(0.499991461F));
  return {r, fma(p, r, splat(0.999999705F)), scale};
}

/// exp(x) for |x| <= 87, to 2 parts in 10^7.
HWY_INLINE Vec exp_in_range(Vec x) {
  const ExpParts e = exp_parts(x);
  return fma(e.p, e.r * e.scale, e.scale);
}

/// exp(x) for x <= 0. Results below the smallest normal float are zero.
HWY_INLINE Vec exp_of_negative(Vec x) {
  return hn::IfThenZeroElse(hn::Lt(x, splat(-87)), exp_in_range(at_least(x, splat(-87))));
}

/// numerator / (1 + exp(x))
HWY_INLINE Vec over_one_plus_exp(Vec numerator, Vec x) {
  const ExpParts e = exp_parts(clamp(x, splat(-87), splat(88.7F)));
  return numerator / fma(fma(e.p, e.r, splat(1)), e.scale, splat(1));
}
HWY_INLINE Vec sigmoid(Vec x) { return over_one_plus_exp(splat(1), hn::Neg(x)); }

HWY_INLINE Vec tanh(Vec x) {
  // 1 - 2 / (1 + exp(2x)) cancels near zero, where the Taylor series is exact to a float's precision.
  const Vec square = x * x;
  Vec series = fma(square, splat(62.0F / 2835), splat(-17.0F / 315));
  series = fma(series, square, splat(2.0F / 15));
  series = fma(series, square, splat(-1.0F / 3));
  return hn::IfThenElse(hn::Lt(square, splat(0.09F)), fma(series * square, x, x),
                        splat(1) - over_one_plus_exp(splat(2), x + x));
}

}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
