#include "kernels/peak.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/peak.cpp"
#include <hwy/foreach_target.h>

#include "kernels/integer/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

// Enough chains to fill four units that take four cycles, where the registers allow.
constexpr int kChains = kHas32Registers ? 24 : 12;

double spin_floats(int64_t rounds) {
  volatile float unknown = 0.5F;  // Keeps the compiler from working the loop out, or dropping it.
  const Vec factor = splat(unknown);
  const Vec term = splat(unknown);
  Vec chains[kChains];
  BRINK_UNROLL
  for (Vec& chain : chains) chain = splat(unknown);
  for (int64_t round = 0; round < rounds; ++round) {
    BRINK_UNROLL
    for (Vec& chain : chains) chain = fma(chain, factor, term);
  }
  Vec total = zero();
  BRINK_UNROLL
  for (const Vec chain : chains) total = hn::Add(total, chain);
  unknown = sum_of_lanes(total);
  return 2.0 * kChains * kLanes * static_cast<double>(rounds);
}

double spin_integers(Isa isa, int64_t per_word, int64_t rounds) {
  volatile std::int32_t unknown = 1;
  with_dot(isa, {.per_word = per_word}, [&]<Dot kDot>() BRINK_INLINE_LAMBDA {
    const Words weights = splat_word(unknown);
    Words chains[kChains];
    BRINK_UNROLL
    for (Words& chain : chains) chain = splat_word(unknown);
    for (int64_t round = 0; round < rounds; ++round) {
      // Each takes another's sum as its input, or the products would be computed once for all.
      BRINK_UNROLL
      for (int i = 0; i < kChains; ++i) add_dot<kDot>(chains[i], chains[(i + 1) % kChains], weights);
    }
    BRINK_UNROLL
    for (const Words chain : chains) unknown = hn::GetLane(hn::SumOfLanes(IntTag(), chain));
  });
  return 2.0 * kChains * kLanes * static_cast<double>(per_word * rounds);
}

float read_through(const float* data, int64_t count) {
  // One stream does not keep enough reads in flight.
  constexpr int kStreams = 8;
  const int64_t length = count / kStreams;
  Vec sums[kStreams];
  BRINK_UNROLL
  for (Vec& sum : sums) sum = zero();
  for (int64_t i = 0; i < length; i += kLanes) {
    BRINK_UNROLL
    for (int stream = 0; stream < kStreams; ++stream)
      sums[stream] = hn::Add(sums[stream], load(data + stream * length + i));
  }
  BRINK_UNROLL
  for (int stream = 1; stream < kStreams; ++stream) sums[0] = hn::Add(sums[0], sums[stream]);
  return sum_of_lanes(sums[0]);
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

double spin_floats(Isa isa, int64_t rounds) { return BRINK_DISPATCH(isa, spin_floats)(rounds); }

double spin_integers(Isa isa, int64_t bytes, int64_t rounds) {
  return BRINK_DISPATCH(isa, spin_integers)(isa, bytes == 1 && has_byte_dot(isa) ? 4 : 2, rounds);
}

float read_through(Isa isa, const float* data, int64_t count) { return BRINK_DISPATCH(isa, read_through)(data, count); }

}  // namespace brink::kernels
#endif
