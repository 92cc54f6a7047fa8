#include "kernels/integer/resample.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/resample.cpp"
#include <hwy/foreach_target.h>

#include "kernels/integer/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

/// The taps of one output pixel that fall on the input.
struct Patch {
  Rows<const std::byte> corner;
  int64_t lines;
  int64_t pixels;

  template <class Visit>
  HWY_INLINE void for_taps(const Visit& visit) const {
    for (int64_t y = 0; y < lines; ++y) {
      const std::byte* tap = corner.at(y, 0);
      for (int64_t x = 0; x < pixels; ++x, tap += corner.step) visit(tap);
    }
  }
};

/// Bytes need no widening to be compared. Returns how many channels it did.
HWY_INLINE int64_t largest_bytes(const Patch& patch, const IntegerImages& images, std::byte* output) {
  const hn::ScalableTag<std::uint8_t> bytes;
  constexpr int64_t kCount = hn::MaxLanes(hn::ScalableTag<std::uint8_t>());
  const auto sign = hn::Set(bytes, static_cast<std::uint8_t>(sign_offset(images.levels.type)));
  int64_t channel = 0;
  for (; channel + kCount <= images.channels; channel += kCount) {
    auto largest = hn::Zero(bytes);
    patch.for_taps([&](const std::byte* tap) BRINK_INLINE_LAMBDA {
      largest = hn::Max(largest, hn::Xor(hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(tap) + channel), sign));
    });
    hn::StoreU(hn::Xor(largest, sign), bytes, reinterpret_cast<std::uint8_t*>(output) + channel);
  }
  return channel;
}

template <bool kMax>
void pool_lines(const IntegerImages images, Pooling::Kind kind, const Window2d window, Range lines) {
  const Reader reader(images.levels);
  const Writer writer(images.rounding);
  for (int64_t y = lines.begin; y < lines.end; ++y) {
    const Range down = window.y.taps_inside(y);
    const int64_t top = window.y.origin(y) + down.begin * window.y.dilation;
    for (int64_t x = 0; x < window.x.output; ++x) {
      const Range across = window.x.taps_inside(x);
      const Patch patch{{images.input.at(top, window.x.origin(x) + across.begin * window.x.dilation),
                         images.input.step * window.x.dilation, images.input.line_step * window.y.dilation},
                        down.size(),
                        across.size()};
      const Vec taps = splat(kMax ? 1
                                  : static_cast<float>(std::max<int64_t>(
                                        1, pool_divisor(kind, window.y, y) * pool_divisor(kind, window.x, x))));
      std::byte* output = images.output.at(y, x);
      for (int64_t channel = kMax && !reader.wide ? largest_bytes(patch, images, output) : 0; channel < images.channels;
           channel += kLanes) {
        const int64_t count = images.channels - channel;
        Words result = splat_word(kMax ? INT32_MIN : 0);
        patch.for_taps([&](const std::byte* tap) BRINK_INLINE_LAMBDA {
          const Words value = reader.centred(tap, channel, count);
          result = kMax ? hn::Max(result, value) : result + value;
        });
        // A true division keeps the many ties of an average exact.
        writer.write(kMax ? to_floats(result) : to_floats(result) * reader.scale / taps, output, channel, count);
      }
    }
  }
}

void integer_resize(const IntegerImages images, int64_t input_width, const BlendAxis down, const BlendAxis across,
                    Range lines, float* scratch) {
  const Reader reader(images.levels);
  const Writer writer(images.rounding);
  const int64_t channels = images.channels;
  for (int64_t y = lines.begin; y < lines.end; ++y) {
    for (int64_t x = 0; x < input_width; ++x) {
      for (int64_t channel = 0; channel < channels; channel += kLanes) {
        Vec sum = zero();
        for (int64_t k = down.starts[y]; k < down.starts[y + 1]; ++k) {
          const Words value = reader.centred(images.input.at(down.taps[k].row, x), channel, channels - channel);
          sum = fma(to_floats(value), splat(down.taps[k].weight), sum);
        }
        store(sum * reader.scale, scratch + x * channels + channel);
      }
    }
    for (int64_t x = 0; x + 1 < std::ssize(across.starts); ++x) {
      for (int64_t channel = 0; channel < channels; channel += kLanes) {
        Vec sum = zero();
        for (int64_t k = across.starts[x]; k < across.starts[x + 1]; ++k)
          sum = fma(load(scratch + across.taps[k].row * channels + channel), splat(across.taps[k].weight), sum);
        writer.write(sum, images.output.at(y, x), channel, channels - channel);
      }
    }
  }
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

void integer_pool(Isa isa, const IntegerImages& images, Pooling::Kind kind, const Window2d& window, Range lines) {
  const auto kernel =
      kind == Pooling::Kind::max ? BRINK_DISPATCH(isa, pool_lines<true>) : BRINK_DISPATCH(isa, pool_lines<false>);
  kernel(images, kind, window, lines);
}

void integer_resize(Isa isa, const IntegerImages& images, int64_t input_width, const BlendAxis& down,
                    const BlendAxis& across, Range lines, float* scratch) {
  BRINK_DISPATCH(isa, integer_resize)(images, input_width, down, across, lines, scratch);
}

}  // namespace brink::kernels
#endif
