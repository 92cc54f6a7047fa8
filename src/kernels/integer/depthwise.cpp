#include "kernels/integer/depthwise.h"

#include <array>
#include "kernels/depthwise.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/integer/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

/// Neighbouring rows share each tap's weights.
template <int kRows>
HWY_INLINE void sum_taps(const IntegerGemm& problem, const Writer& writer, int64_t line, int64_t row) {
  const std::byte* input = problem.input.at(line, row);
  const int64_t input_step = problem.input.step;
  const int64_t panel_words = problem.summation.packed_rows() * kLanes;
  const std::int32_t* panel = problem.weights;
  for (int64_t channel = 0; channel < problem.columns; channel += kLanes, panel += panel_words) {
    const int64_t count = problem.columns - channel;
    Vec totals[kRows];
    BRINK_UNROLL
    for (Vec& total : totals) total = zero();
    for_runs(problem.summation, panel, kLanes,
             [&](const std::int32_t* weights, Range words, float factor) BRINK_INLINE_LAMBDA {
               Words sums[kRows];
               BRINK_UNROLL
               for (Words& sum : sums) sum = load_words(weights);
               for (int64_t k = words.begin; k < words.end; ++k) {
                 const std::byte* tap = input + problem.offsets[k] + 2 * channel;
                 const Words weight = load_words(weights += kLanes);
                 BRINK_UNROLL
                 for (int r = 0; r < kRows; ++r)
                   add_dot<Dot::pairs>(sums[r], load_unsigned<std::uint16_t>(tap + r * input_step, count), weight);
               }
               BRINK_UNROLL
               for (int r = 0; r < kRows; ++r) totals[r] = fma(to_floats(sums[r]), splat(factor), totals[r]);
             });
    BRINK_UNROLL
    for (int r = 0; r < kRows; ++r) {
      writer.write(fma(totals[r], load_floats(panel), load_floats(panel + kLanes)), problem.output.at(line, row + r),
                   channel, count);
    }
  }
}

void integer_depthwise_taps(const IntegerGemm& problem, Range rows) {
  constexpr int64_t kTogether = 4;
  const Writer writer(problem.rounding);
  int64_t line = rows.begin / problem.width;
  for (int64_t first = rows.begin % problem.width; rows.size() > 0; ++line, first = 0) {
    const int64_t end = std::min(problem.width, first + rows.size());
    int64_t row = first;
    for (; row + kTogether <= end; row += kTogether) sum_taps<kTogether>(problem, writer, line, row);
    for (; row < end; ++row) sum_taps<1>(problem, writer, line, row);
    rows.begin += end - first;
  }
}

/// Puts a byte of each channel into `word`, where that byte is still zero.
HWY_INLINE Words with_byte(Words word, int place, const std::byte* pixel) {
#if HWY_TARGET == HWY_AVX3
  // Loading to all four quarters is free, and then one masked shuffle does the widening, the shift and the merge.
  const __m512i channels =
      _mm512_maskz_broadcast_i32x4(0xFFFF, _mm_loadu_si128(reinterpret_cast<const __m128i*>(pixel)));
  const __m512i sources = (hn::Iota(IntTag(), 0) * splat_word(0x01010101)).raw;
  return {_mm512_mask_shuffle_epi8(word.raw, 0x1111111111111111ULL << place, channels, sources)};
#else
  return hn::Or(word, hn::ShiftLeftSame(load_unsigned<std::uint8_t>(pixel, kLanes), 8 * place));
#endif
}

/// One line of outputs, in strips of kPixels. The last strip of a line and the last vector of a pixel step back to stay
/// whole. Of the input columns that a strip reads, only the first and last kKernel / 2 can be padding.
template <Dot kDot, int kKernel, int kStride, int kPixels>
HWY_NOINLINE void filter_line(const IntegerDepthwiseImage& problem, int64_t line) {
  constexpr int kPerWord = kDot == Dot::bytes ? 4 : 2;
  constexpr int kColumns = (kPixels - 1) * kStride + kKernel;
  constexpr std::uint32_t kEachInput = kPerWord == 4 ? 0x01010101 : 0x00010001;
  const Window2d::Axis across = problem.window.x;
  const std::byte* lines[kKernel];
  for (int y = 0; y < kKernel; ++y) {
    const int64_t from = problem.window.y.origin(line) + y * problem.window.y.dilation;
    lines[y] = from >= 0 && from < problem.window.y.input ? problem.input.at(from, 0) : problem.padding;
  }
  const Words sign = splat_word(static_cast<std::int32_t>(problem.flips_sign ? 0x80 * kEachInput : 0));
  const Words padding = splat_word(static_cast<std::int32_t>(std::to_integer<unsigned>(*problem.padding) * kEachInput));
  const Writer writer(problem.rounding);
  const int64_t input_step = problem.input.step;
  const int64_t output_step = problem.output.step;
  const int64_t channels = problem.channels;
  const int64_t panel_words = problem.summation.packed_rows() * kLanes;

  for (int64_t next = 0; next < across.output; next += kPixels) {
    const int64_t first = std::min(next, across.output - kPixels);
    const int64_t left = across.origin(first);
    const std::int32_t* panel = problem.weights;
    for (int64_t done = 0; done < channels; done += kLanes, panel += panel_words) {
      const int64_t channel = std::min(done, channels - kLanes);
      const std::int32_t* weights = panel + Summation::kHeaderRows * kLanes;
      Words sums[kPixels];
      BRINK_UNROLL
      for (Words& sum : sums) sum = load_words(weights);
      BRINK_UNROLL
      for (int top = 0; top < kKernel; top += kPerWord) {
        Words taps[kKernel];
        BRINK_UNROLL
        for (Words& tap : taps) tap = load_words(weights += kLanes);
        int64_t offset = left * input_step + channel;
        BRINK_UNROLL
        for (int column = 0; column < kColumns; ++column, offset += input_step) {
          // Hides the offset's history, or the compiler keeps every column's and spills them.
          asm("" : "+r"(offset));
          Words word = padding;
          if (HWY_LIKELY((column >= kKernel / 2 || left + column >= 0) &&
                         (column < kColumns - kKernel / 2 || left + column < across.input))) {
            word = load_unsigned<std::uint8_t>(lines[top] + offset, kLanes);
            BRINK_UNROLL
            for (int y = 1; y < kPerWord; ++y) {
              if (top + y < kKernel) word = with_byte(word, y * 4 / kPerWord, lines[top + y] + offset);
            }
          }
          word = hn::Xor(word, sign);
          BRINK_UNROLL
          for (int p = 0; p < kPixels; ++p) {
            const int x = column - p * kStride;
            if (x >= 0 && x < kKernel) add_dot<kDot>(sums[p], word, taps[x]);
          }
        }
      }
      const Vec multiplier = load_floats(panel);
      const Vec bias = load_floats(panel + kLanes);
      std::byte* output = problem.output.at(line, first) + channel;
      BRINK_UNROLL
      for (int p = 0; p < kPixels; ++p, output += output_step) {
        asm("" : "+r"(output));
        store_low<std::uint8_t>(writer.round(fma(to_floats(sums[p]), multiplier, bias)), output, kLanes);
      }
    }
  }
}

void integer_depthwise_image(Isa isa, const IntegerDepthwiseImage& problem, Range lines) {
  const Window2d::Axis& x = problem.window.x;
  with_dot(isa, problem.summation, [&]<Dot kDot>() {
    const auto filter = x.kernel == 5  ? (x.stride == 1 ? filter_line<kDot, 5, 1, 7> : filter_line<kDot, 5, 2, 7>)
                        : x.output < 7 ? (x.stride == 1 ? filter_line<kDot, 3, 1, 4> : filter_line<kDot, 3, 2, 4>)
                                       : (x.stride == 1 ? filter_line<kDot, 3, 1, 7> : filter_line<kDot, 3, 2, 7>);
    for (int64_t line = lines.begin; line < lines.end; ++line) filter(problem, line);
  });
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

void integer_depthwise_taps(Isa isa, const IntegerGemm& problem, Range rows) {
  BRINK_DISPATCH(isa, integer_depthwise_taps)(problem, rows);
}

bool has_integer_depthwise_image_kernel(Isa isa, const Window2d& window, int64_t channels) {
  return has_depthwise_image_kernel(window) && window.x.kernel <= 5 && window.y.kernel == window.x.kernel &&
         (window.x.kernel == 3 || window.x.output >= 7) && channels >= lanes(isa);
}

void integer_depthwise_image(Isa isa, const IntegerDepthwiseImage& problem, Range lines) {
  BRINK_DISPATCH(isa, integer_depthwise_image)(isa, problem, lines);
}

}  // namespace brink::kernels
#endif
