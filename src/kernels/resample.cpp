#include "kernels/resample.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/resample.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

/// The taps of one output pixel that fall on the input.
struct Patch {
  Rows<const float> corner;
  int64_t lines;
  int64_t pixels;
};

/// `count` is that of the last vector.
template <bool kMax, int kVectors>
HWY_INLINE void pool_vectors(const Patch& patch, int64_t channel, int64_t count, Vec divisor, float* output) {
  Vec results[kVectors];
  BRINK_UNROLL
  for (Vec& result : results) result = kMax ? splat(-kInfinity) : zero();
  for (int64_t y = 0; y < patch.lines; ++y) {
    const float* tap = patch.corner.at(y, 0) + channel;
    for (int64_t x = 0; x < patch.pixels; ++x, tap += patch.corner.step) {
      BRINK_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec value = load(tap + v * kLanes, v == kVectors - 1 ? count : kLanes);
        results[v] = kMax ? larger(results[v], value) : results[v] + value;
      }
    }
  }
  BRINK_UNROLL
  for (int v = 0; v < kVectors; ++v)
    store(kMax ? results[v] : results[v] / divisor, output + channel + v * kLanes, v == kVectors - 1 ? count : kLanes);
}

template <bool kMax>
void pool_lines(const Pooling& problem, Range lines) {
  const Window2d window = problem.window;
  const int64_t channels = problem.channels;
  for (int64_t y = lines.begin; y < lines.end; ++y) {
    const Range down = window.y.taps_inside(y);
    const int64_t top = window.y.origin(y) + down.begin * window.y.dilation;
    for (int64_t x = 0; x < window.x.output; ++x) {
      const Range across = window.x.taps_inside(x);
      const Patch patch{{problem.input.at(top, window.x.origin(x) + across.begin * window.x.dilation),
                         problem.input.step * window.x.dilation, problem.input.line_step * window.y.dilation},
                        down.size(),
                        across.size()};
      const int64_t taps = kMax ? 1 : pool_divisor(problem.kind, window.y, y) * pool_divisor(problem.kind, window.x, x);
      // Times the inverse, an average of ones need not be 1.
      const Vec divisor = splat(taps > 0 ? static_cast<float>(taps) : 1.0F);
      float* output = problem.output.at(y, x);
      int64_t channel = 0;
      for (; channel + 4 * kLanes <= channels; channel += 4 * kLanes)
        pool_vectors<kMax, 4>(patch, channel, kLanes, divisor, output);
      for (; channel + kLanes < channels; channel += 2 * kLanes)
        pool_vectors<kMax, 2>(patch, channel, channels - channel - kLanes, divisor, output);
      for (; channel < channels; channel += kLanes)
        pool_vectors<kMax, 1>(patch, channel, channels - channel, divisor, output);
    }
  }
}

void blend(const Blend& problem, Range rows) {
  const int64_t inner = problem.inner;
  const int64_t output_rows = std::ssize(problem.starts) - 1;
  const float* input = problem.input + rows.begin / output_rows * problem.input_rows * inner;
  float* output = problem.output + rows.begin * inner;
  int64_t row = rows.begin % output_rows;
  for (int64_t left = rows.size(); left > 0; --left, output += inner) {
    const Blend::Tap* first = problem.taps + problem.starts[row];
    const Blend::Tap* end = problem.taps + problem.starts[row + 1];
    if (inner <= 3) {
      for (int64_t i = 0; i < inner; ++i) {
        float sum = input[first->row * inner + i] * first->weight;
        for (const auto* tap = first + 1; tap != end; ++tap) sum += input[tap->row * inner + i] * tap->weight;
        output[i] = sum;
      }
    } else {
      const float* first_row = input + first->row * inner;
      const Vec first_weight = splat(first->weight);
      for_vectors(inner, [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
        Vec sum = load(first_row + i, count) * first_weight;
        for (const auto* tap = first + 1; tap != end; ++tap)
          sum = fma(load(input + tap->row * inner + i, count), splat(tap->weight), sum);
        store(sum, output + i, count);
      });
    }
    if (++row == output_rows) {
      row = 0;
      input += problem.input_rows * inner;
    }
  }
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

void pool(Isa isa, const Pooling& problem, Range lines) {
  const auto kernel = problem.kind == Pooling::Kind::max ? BRINK_DISPATCH(isa, pool_lines<true>)
                                                         : BRINK_DISPATCH(isa, pool_lines<false>);
  kernel(problem, lines);
}

void blend(Isa isa, const Blend& problem, Range rows) { BRINK_DISPATCH(isa, blend)(problem, rows); }

}  // namespace brink::kernels
#endif
