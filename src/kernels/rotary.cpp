#include "kernels/rotary.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/rotary.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE void rotate_halves(const float* x, const float* cosines, const float* sines, int64_t half, float* y) {
  for_vectors(half, [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
    const int64_t j = half + i;
    const Vec a = load(x + i, count);
    const Vec b = load(x + j, count);
    store(a * load(cosines + i, count) - b * load(sines + i, count), y + i, count);
    store(b * load(cosines + j, count) + a * load(sines + j, count), y + j, count);
  });
}

HWY_INLINE void rotate_neighbours(const float* x, const float* cosines, const float* sines, int64_t width, float* y) {
#if HWY_TARGET == HWY_SCALAR
  for (int64_t i = 0; i < width; i += 2) rotate_halves(x + i, cosines + i, sines + i, 1, y + i);
#else
  for_vectors(width, [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
    const Vec pairs = load(x + i, count);
    const Vec turned = hn::OddEven(hn::DupEven(pairs), hn::Neg(hn::DupOdd(pairs)));
    store(pairs * load(cosines + i, count) + turned * load(sines + i, count), y + i, count);
  });
#endif
}

void rotate_pairs(const Rotation& problem) {
  const Rotation p = problem;
  for (int64_t row = 0; row < p.rows; ++row) {
    const float* x = p.input.at(0, row);
    float* y = p.output.at(0, row);
    if (p.interleaved) {
      rotate_neighbours(x, p.cosines.at(0, row), p.sines.at(0, row), p.width, y);
    } else {
      rotate_halves(x, p.cosines.at(0, row), p.sines.at(0, row), p.width / 2, y);
    }
    for (int64_t i = p.width; i < p.size; ++i) y[i] = x[i];
  }
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

void rotate_pairs(Isa isa, const Rotation& problem) { BRINK_DISPATCH(isa, rotate_pairs)(problem); }

}  // namespace brink::kernels
#endif
