#include "kernels/depthwise.h"

#include <algorithm>
#include "kernels/elementwise.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

/// Neighbouring rows share each tap's weights.
template <int kRows>
HWY_INLINE void sum_taps(const Gemm& problem, int64_t line, int64_t row) {
  const float* input = problem.input.at(line, row);
  float* output = problem.output.at(line, row);
  const int64_t input_step = problem.input.step;
  const float* weights = problem.weights;
  for_vectors(problem.columns, [&](int64_t channel, int64_t count) BRINK_INLINE_LAMBDA {
    Vec sums[kRows];
    BRINK_UNROLL
    for (Vec& sum : sums) sum = load(weights);
    weights += kLanes;
    for (int64_t k = 0; k < problem.depth; ++k, weights += kLanes) {
      const float* tap = input + problem.offsets[k] + channel;
      const Vec weight = load(weights);
      BRINK_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r] = fma(load(tap + r * input_step, count), weight, sums[r]);
    }
    if (problem.residual.data != nullptr) {
      BRINK_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r] = sums[r] + load(problem.residual.at(line, row + r) + channel, count);
    }
    activate_if_cheap(problem.activation, sums);
    BRINK_UNROLL
    for (int r = 0; r < kRows; ++r) store(sums[r], output + r * problem.output.step + channel, count);
  });
}

void depthwise_taps(Isa isa, const Gemm& problem, Range rows) {
  constexpr int64_t kTogether = 6;
  int64_t line = rows.begin / problem.width;
  for (int64_t first = rows.begin % problem.width; rows.size() > 0; ++line, first = 0) {
    const int64_t end = std::min(problem.width, first + rows.size());
    int64_t row = first;
    for (; row + kTogether <= end; row += kTogether) sum_taps<kTogether>(problem, line, row);
    for (; row < end; ++row) sum_taps<1>(problem, line, row);
    if (!problem.activation.is_cheap()) {
      float* output = problem.output.at(line, first);
      activate(isa, problem.activation, output, problem.output.step, output, problem.output.step, end - first,
               problem.columns);
    }
    rows.begin += end - first;
  }
}

/// One vector of channels of `kPixels` neighbouring outputs. Of the input columns that they read, only the first and
/// last kKernel / 2 can be padding.
struct Strip {
  const float* input;
  float* output;
  int64_t input_step;
  int64_t input_line_step;
  int64_t output_step;
  int64_t lines;
  Range columns;
};

template <int kKernel, int kStride, int kPixels>
HWY_INLINE void filter_strip(const Strip& strip, const Activation& activation, const float* bias, const float* weights,
                             int64_t channel, int64_t count) {
  constexpr int kColumns = (kPixels - 1) * kStride + kKernel;
  Vec sums[kPixels];
  BRINK_UNROLL
  for (Vec& sum : sums) sum = load(bias);
  const float* line = strip.input + channel;
  for (int64_t y = 0; y < strip.lines; ++y, line += strip.input_line_step, weights += kKernel * kLanes) {
    Vec taps[kKernel];
    BRINK_UNROLL
    for (int x = 0; x < kKernel; ++x) taps[x] = load(weights + x * kLanes);
    const float* pixel = line;
    BRINK_UNROLL
    for (int column = 0; column < kColumns; ++column, pixel += strip.input_step) {
      // Hides the pointer's history, or the compiler keeps every column's offset and spills them.
      asm("" : "+r"(pixel));
      const bool padding = (column < kKernel / 2 && column < strip.columns.begin) ||
                           (column >= kColumns - kKernel / 2 && column >= strip.columns.end);
      if (padding) continue;
      const Vec value = load(pixel, count);
      BRINK_UNROLL
      for (int p = 0; p < kPixels; ++p) {
        const int x = column - p * kStride;
        if (x >= 0 && x < kKernel) sums[p] = fma(value, taps[x], sums[p]);
      }
    }
  }
  activate_if_cheap(activation, sums);
  float* output = strip.output + channel;
  BRINK_UNROLL
  for (int p = 0; p < kPixels; ++p, output += strip.output_step) {
    asm("" : "+r"(output));
    store(sums[p], output, count);
  }
}

template <int kKernel, int kStride, int kPixels>
HWY_NOINLINE void filter_line(const DepthwiseImage& problem, int64_t line) {
  const Window2d& window = problem.window;
  const Range taps = window.y.taps_inside(line);
  const int64_t top = window.y.origin(line) + taps.begin * window.y.dilation;
  const int64_t block = (window.y.kernel * kKernel + 1) * kLanes;
  const int64_t first_tap = (taps.begin * kKernel + 1) * kLanes;
  const int64_t channels = problem.channels;
  const Activation activation = problem.activation;
  for (int64_t next = 0; next < window.x.output; next += kPixels) {
    // The last strip steps back to stay whole, and writes some pixels again.
    const int64_t first = std::min(next, window.x.output - kPixels);
    const int64_t left = window.x.origin(first);
    const Strip strip{problem.input.at(top, left),
                      problem.output.at(line, first),
                      problem.input.step,
                      problem.input.line_step * window.y.dilation,
                      problem.output.step,
                      taps.size(),
                      {-left, window.x.input - left}};
    const float* bias = problem.weights;
    for_vectors(channels, [&](int64_t channel, int64_t count) BRINK_INLINE_LAMBDA {
      filter_strip<kKernel, kStride, kPixels>(strip, activation, bias, bias + first_tap, channel, count);
      bias += block;
    });
  }
}

/// Two lines of a square kernel of stride 1 at once, for which 32 registers have room. Most input lines serve both, and
/// loading them is what takes the time.
template <int kKernel, int kPixels>
HWY_NOINLINE void filter_two_lines(const DepthwiseImage& problem, int64_t line) {
  constexpr int kColumns = kPixels - 1 + kKernel;
  const Window2d window = problem.window;
  const Rows<const float> input = problem.input;
  const Rows<float> output = problem.output;
  const int64_t channels = problem.channels;
  const Activation activation = problem.activation;
  const int64_t top = window.y.origin(line);
  for (int64_t next = 0; next < window.x.output; next += kPixels) {
    const int64_t first = std::min(next, window.x.output - kPixels);
    const int64_t left = window.x.origin(first);
    const float* weights = problem.weights;
    for_vectors(channels, [&](int64_t channel, int64_t count) BRINK_INLINE_LAMBDA {
      Vec sums[2 * kPixels];
      BRINK_UNROLL
      for (Vec& sum : sums) sum = load(weights);
      // The upper line takes an input line with one row of taps, and the lower line takes it with the row before.
      Vec taps[2][kKernel] = {};
      BRINK_UNROLL
      for (int y = 0; y <= kKernel; ++y) {
        BRINK_UNROLL
        for (int x = 0; x < kKernel; ++x) {
          taps[1][x] = taps[0][x];
          if (y < kKernel) taps[0][x] = load(weights + (1 + y * kKernel + x) * kLanes);
        }
        if (top + y < 0 || top + y >= window.y.input) continue;
        const float* pixel = input.at(top + y, left) + channel;
        BRINK_UNROLL
        for (int column = 0; column < kColumns; ++column, pixel += input.step) {
          asm("" : "+r"(pixel));
          if ((column < kKernel / 2 && left + column < 0) ||
              (column >= kColumns - kKernel / 2 && left + column >= window.x.input)) {
            continue;
          }
          const Vec value = load(pixel, count);
          BRINK_UNROLL
          for (int i = 0; i < 2 * kPixels; ++i) {
            const int x = column - i % kPixels;
            const int row = y - i / kPixels;
            if (x >= 0 && x < kKernel && row >= 0 && row < kKernel) sums[i] = fma(value, taps[i / kPixels][x], sums[i]);
          }
        }
      }
      activate_if_cheap(activation, sums);
      BRINK_UNROLL
      for (int y = 0; y < 2; ++y) {
        float* to = output.at(line + y, first) + channel;
        BRINK_UNROLL
        for (int p = 0; p < kPixels; ++p, to += output.step) {
          asm("" : "+r"(to));
          store(sums[y * kPixels + p], to, count);
        }
      }
      weights += (kKernel * kKernel + 1) * kLanes;
    });
  }
}

using FilterLine = void (*)(const DepthwiseImage&, int64_t);

/// Eight sums keep both FMA units busy. Seven do nearly as well, and waste less on some widths.
template <int kKernel, int kStride>
FilterLine filter_for_width(int64_t width) {
  if (width < 7) return filter_line<kKernel, kStride, 4>;
  return width < 8 || (width + 6) / 7 * 7 < (width + 7) / 8 * 8 ? filter_line<kKernel, kStride, 7>
                                                                : filter_line<kKernel, kStride, 8>;
}

void depthwise_image(Isa isa, const DepthwiseImage& problem, Range lines) {
  const Window2d::Axis& x = problem.window.x;
  const FilterLine filter =
      x.kernel == 3   ? (x.stride == 1 ? filter_for_width<3, 1>(x.output) : filter_for_width<3, 2>(x.output))
      : x.kernel == 5 ? (x.stride == 1 ? filter_for_width<5, 1>(x.output) : filter_for_width<5, 2>(x.output))
                      : filter_line<7, 1, 7>;
  FilterLine filter_two = nullptr;
  if constexpr (kHas32Registers) {
    const Window2d::Axis& y = problem.window.y;
    if (x.stride == 1 && y.stride == 1 && y.dilation == 1 && y.kernel == x.kernel && x.kernel <= 5 && x.output >= 7)
      filter_two = x.kernel == 3 ? filter_two_lines<3, 7> : filter_two_lines<5, 7>;
  }
  for (int64_t line = lines.begin; line < lines.end;) {
    const int64_t end = line + (filter_two != nullptr && line + 1 < lines.end ? 2 : 1);
    (end - line == 2 ? filter_two : filter)(problem, line);
    for (; line < end; ++line) {
      if (problem.activation.is_cheap()) continue;
      float* output = problem.output.at(line, 0);
      activate(isa, problem.activation, output, problem.output.step, output, problem.output.step, x.output,
               problem.channels);
    }
  }
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

void depthwise_taps(Isa isa, const Gemm& problem, Range rows) {
  BRINK_DISPATCH(isa, depthwise_taps)(isa, problem, rows);
}

bool has_depthwise_image_kernel(const Window2d& window) {
  const Window2d::Axis& x = window.x;
  const bool compiled = x.kernel == 7 ? x.stride == 1 && x.output >= 7
                                      : (x.kernel == 3 || x.kernel == 5) && x.stride <= 2 && x.output >= 4;
  const int64_t overhang = x.origin(x.output - 1) + x.kernel - x.input;
  return compiled && x.dilation == 1 && x.pad_before <= x.kernel / 2 && overhang <= x.kernel / 2;
}

void depthwise_image(Isa isa, const DepthwiseImage& problem, Range lines) {
  BRINK_DISPATCH(isa, depthwise_image)(isa, problem, lines);
}

}  // namespace brink::kernels
#endif
