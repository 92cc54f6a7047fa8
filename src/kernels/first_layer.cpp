#include "kernels/first_layer.h"

#include <array>

#include "kernels/elementwise.h"
#include "kernels/pack.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/first_layer.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

/// One panel of one line of the output.
struct Stripe {
  /// Where the window of pixel 0 has its corner, which may be in the padding.
  const float* input;
  float* output;
  const float* biases;
  /// The lines of the window that fall on the picture.
  Range window_lines;
  /// The pixels whose windows do not reach over the sides.
  Range inner;
  /// Columns from the panel's last vector to the end of the matrix.
  int64_t last_count;
};

/// Neighbouring pixels, with `runs` runs of `length` terms that start one line of the window apart.
template <int kPixels, int kVectors>
HWY_INLINE void sum_pixels(const FirstLayer& problem, const Stripe& stripe, int64_t first_pixel, int64_t first_term,
                           int64_t length, int64_t runs) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const int64_t step = problem.input.step * problem.window.x.stride;
  const float* pixels[kPixels];
  BRINK_UNROLL
  for (int p = 0; p < kPixels; ++p) {
    pixels[p] = stripe.input + (first_pixel + p) * step;
    asm("" : "+r"(pixels[p]));  // Or the compiler adds the steps up again for each term.
  }
  Vec sums[kPixels * kVectors];
  BRINK_UNROLL
  for (int i = 0; i < kPixels * kVectors; ++i) sums[i] = load(stripe.biases + i % kVectors * kLanes);
  for (; runs > 0; --runs, first_term += problem.window.x.kernel * problem.channels) {
    const float* weights = stripe.biases + (first_term + 1) * kWidth;
    for (const std::int32_t *offset = problem.offsets + first_term, *end = offset + length; offset != end; ++offset) {
      Vec row[kVectors];
      BRINK_UNROLL
      for (int v = 0; v < kVectors; ++v, weights += kLanes) row[v] = load(weights);
      BRINK_UNROLL
      for (int i = 0; i < kPixels * kVectors; ++i)
        sums[i] = fma(splat(pixels[i / kVectors][*offset]), row[i % kVectors], sums[i]);
    }
  }
  activate_if_cheap(problem.activation, sums);
  const int64_t output_step = problem.output.step;
  const int64_t last_count = stripe.last_count;
  float* output = stripe.output + first_pixel * output_step;
  BRINK_UNROLL
  for (int p = 0; p < kPixels; ++p, output += output_step) {
    BRINK_UNROLL
    for (int v = 0; v < kVectors; ++v)
      store(sums[p * kVectors + v], output + v * kLanes, v == kVectors - 1 ? last_count : kLanes);
  }
}

template <int kVectors>
HWY_NOINLINE void sum_stripe(const FirstLayer& problem, const Stripe& stripe) {
  constexpr int kPixels = kVectors == 1 ? 8 : kHas32Registers ? (kVectors == 2 ? 8 : 6) : kVectors == 2 ? 6 : 4;
  const Window2d::Axis& x = problem.window.x;
  const int64_t line_terms = x.kernel * problem.channels;
  const int64_t first_term = stripe.window_lines.begin * line_terms;
  const int64_t terms = stripe.window_lines.size() * line_terms;
  // The last tile steps back to stay whole, and writes some pixels again.
  for (int64_t next = stripe.inner.begin; next < stripe.inner.end; next += kPixels)
    sum_pixels<kPixels, kVectors>(problem, stripe, std::min(next, stripe.inner.end - kPixels), first_term, terms, 1);
  for (const Range side : {Range{0, stripe.inner.begin}, Range{stripe.inner.end, x.output}}) {
    for (int64_t pixel = side.begin; pixel < side.end; ++pixel) {
      const Range taps = x.taps_inside(pixel);
      sum_pixels<1, kVectors>(problem, stripe, pixel, first_term + taps.begin * problem.channels,
                              taps.size() * problem.channels, stripe.window_lines.size());
    }
  }
}

void first_layer(Isa isa, const FirstLayer& problem, Range lines, Range inner) {
  constexpr int kWidest = kHas32Registers ? 4 : 3;
  static constexpr std::array kByVectors{sum_stripe<1>, sum_stripe<2>, sum_stripe<3>, sum_stripe<kWidest>};
  const Window2d& window = problem.window;
  const Panels panels(kLanes, kHas32Registers, problem.columns);
  const int64_t depth = window.y.kernel * window.x.kernel * problem.channels;
  for (int64_t line = lines.begin; line < lines.end; ++line) {
    float* output = problem.output.at(line, 0);
    for (int64_t panel = 0; panel < panels.count(); ++panel) {
      const int64_t column = panels.first_column(panel);
      const auto sum = kByVectors[panels.vectors(panel) - 1];
      sum(problem, {problem.input.at(window.y.origin(line), window.x.origin(0)), output + column,
                    problem.weights + column * (depth + 1), window.y.taps_inside(line), inner,
                    problem.columns - (column + panels.width(panel) - kLanes)});
    }
    if (problem.activation.is_cheap()) continue;
    const int64_t step = problem.output.step;
    activate(isa, problem.activation, output, step, output, step, window.x.output, problem.columns);
  }
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {
namespace {

Range inner_pixels(const Window2d::Axis& x) {
  Range inner{0, x.output};
  while (inner.size() > 0 && x.taps_inside(inner.begin).size() < x.kernel) ++inner.begin;
  while (inner.size() > 0 && x.taps_inside(inner.end - 1).size() < x.kernel) --inner.end;
  return inner;
}

}  // namespace

bool has_first_layer_kernel(const Window2d& window, int64_t channels) {
  // The pixels at the sides go one at a time, so they must be few. On long sums gemm() is as fast.
  const int64_t inner = inner_pixels(window.x).size();
  return channels <= 4 && window.y.kernel * window.x.kernel * channels <= 100 && inner >= 24 &&
         inner * 8 >= window.x.output * 7;
}

void first_layer(Isa isa, const FirstLayer& problem, Range lines) {
  BRINK_DISPATCH(isa, first_layer)(isa, problem, lines, inner_pixels(problem.window.x));
}

}  // namespace brink::kernels
#endif
