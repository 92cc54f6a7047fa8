// Convolutions, pools and Resize along time. The operator loses its padding on that axis, and runs on what
// Timeline::read() gives: the chunk, the earlier frames that its kernel spans, and padding where those lie outside the
// sequence. Its other axes stay as they are.
#include <algorithm>
#include <limits>
#include <utility>

#include "base/errors.h"
#include "base/numbers.h"
#include "graph/operators/build.h"
#include "graph/operators/quantization.h"
#include "ops/layers/conv.h"
#include "ops/layers/pool.h"
#include "ops/movement/reshape.h"
#include "ops/quantized/quantized.h"
#include "ops/vision/resize.h"
#include "transform/stream/rules.h"

namespace brink::stream {
namespace {

/// At a fixed length, a pool that covers more frames than this and all there are is taken to be a global one.
constexpr int64_t kLongestLocalPool = 2;

/// The walk's operator, which may be inside a Quantized.
template <class T>
const T* inner_op(const Walk& walk) {
  return ops::unwrapped(walk.node().op).as<T>();
}

/// Emits `op` in place of the walk's, on another first input.
ValueId emit_instead(Walk& walk, Op op, ValueId x) {
  return walk.emit_on(ops::rewrapped(walk.node().op, std::move(op)), x)[0];
}

/// The level that stands for zero in the walk's first input; none if that is zero itself.
ValueId zero_point_of(Walk& walk, const Flow& x) {
  const auto* wrapper = walk.node().op.as<ops::Quantized>();
  const int64_t zero_point = wrapper != nullptr && wrapper->input(0) != nullptr ? wrapper->input(0)->zero_points[0] : 0;
  return zero_point == 0 ? ValueId{} : ops::scalar_like(walk.timeline(), x.value, static_cast<double>(zero_point));
}

bool pads_with(const Builder& b, const Padding& padding, ValueId fill) {
  if (padding.mode != Padding::Mode::constant || !padding.fill || !fill) return padding.is_zeros() && !fill;
  return identical(b.fact(padding.fill).constant, b.fact(fill).constant);
}

/// The window with the pads it has on a sequence of the expected length.
ops::Window with_expected_pads(Walk& walk, const Flow& x, const ops::Window& window) {
  const Length& length = x.padded_length();
  const int64_t stride = window.strides[x.axis - 2];
  const auto window_at = [&](int64_t input_frames) {
    Ints sizes = walk.timeline().shape(x.value).sizes();
    // Only the remainder matters.
    sizes[x.axis] = length(input_frames) % stride + round_up(window.span(x.axis - 2), stride) + stride;
    return window.with_given_pads(sizes).value();
  };
  const ops::Window expected = window_at(walk.expected_length(length.input()));
  if (window.padding == ops::Window::Padding::given) return expected;
  walk.require_alignment(length.input(), "has SAME padding and a stride", Alignment::Choice::by_length,
                         [&](int64_t frames) { return window_at(frames).pads_before == expected.pads_before; });
  return expected;
}

Length length_after(const ops::Window& window, size_t axis, const Length& input) {
  const int64_t stride = window.strides[axis];
  return input.mapped(input.growth() / stride, [&](int64_t frames) {
    if (window.padding != ops::Window::Padding::given) return ceil_div(frames, stride);
    const int64_t slack = frames + window.pads_before[axis] + window.pads_after[axis] - window.span(axis);
    if (!window.ceil_mode) return floor_div(slack, stride) + 1;
    const int64_t last = ceil_div(slack, stride);
    return last * stride < frames + window.pads_before[axis] ? last + 1 : last;
  });
}

struct SlidingWindow {
  /// Unpadded along time.
  ops::Window window;
  Reading reading;
  int64_t pad_after = 0;
};

/// `fill` is what the operator pads with; none for zero. Only padding that counts as data can join a pending Pad's.
SlidingWindow slide(Walk& walk, Flow x, const ops::Window& declared, ValueId fill, bool padding_is_data) {
  Timeline& b = walk.timeline();
  const size_t axis = x.axis - 2;
  walk.require_multiple(x.length, declared.strides[axis]);
  ops::Window window = with_expected_pads(walk, x, declared);
  const int64_t pad_after = std::exchange(window.pads_after[axis], 0);
  Slide slide{.span = window.span(axis),
              .stride = window.strides[axis],
              .padding = {.before = std::exchange(window.pads_before[axis], 0), .fill = fill},
              .length = length_after(declared, axis, x.padded_length()),
              .unread_tail = walk.unread_tail(x.axis)};

  const bool pads_itself = slide.padding.before != 0 || pad_after != 0 || declared.ceil_mode ||
                           (declared.padding != ops::Window::Padding::given && slide.span > 1);
  if (x.pad && pads_itself && !(padding_is_data && pads_with(b, x.pad->padding, fill))) x = b.padded(x);
  if (x.pad) {
    const int64_t own = slide.padding.before;
    slide.padding = x.pad->padding;
    slide.padding.before += own;
    x.pad.reset();
    Reading reading = b.read(x, slide);
    // The Pad's frames are data to the operator.
    reading.passes_start = reading.passes_end = false;
    return {window, reading, pad_after};
  }
  return {window, b.read(x, slide), pad_after};
}

Flow with_result(const Reading& reading, ValueId value) { return reading.result.with(value, reading.result.axis); }

Flow stream_max_pool(Walk& walk, const Flow& x, ops::MaxPool pool) {
  if (pool.indices != ops::MaxPool::Indices::none && walk.is_read(1))
    throw Blocked{"numbers the frames of the whole of"};
  Timeline& b = walk.timeline();
  const ElementType type = b.element(x.value);
  const bool is_unsigned = !is_float(type) && real_at(filled(type, {}, -1), 0) > 0;
  const double lowest = is_float(type) ? -std::numeric_limits<double>::infinity()
                                       : -static_cast<double>(std::uint64_t{1} << (8 * size_of(type) - 1));
  const SlidingWindow sliding =
      slide(walk, x, pool.window, is_unsigned ? ValueId{} : ops::scalar(b, type, lowest), false);
  return with_result(sliding.reading, emit_instead(walk, ops::MaxPool{sliding.window}, sliding.reading.result.value));
}

Flow stream_average_pool(Walk& walk, const Flow& x, ops::AveragePool pool) {
  Timeline& b = walk.timeline();
  const bool may_hang_over = pool.window.ceil_mode;
  const auto [window, reading, pad_after] = slide(walk, x, pool.window, zero_point_of(walk, x), false);
  pool.window = window;

  // That pool divides by every tap along time. Where some do not count, divide again by the share of those that do.
  Flow counted = reading.source;
  if (pool.count_padding) counted.length = counted.length + pad_after;
  const ValueId counts = b.is_real(counted, reading.slots, reading.passes_start && !pool.count_padding,
                                   reading.passes_end && (!pool.count_padding || may_hang_over));
  if (!counts) return with_result(reading, emit_instead(walk, pool, reading.result.value));
  const auto* wrapper = walk.node().op.as<ops::Quantized>();
  const ValueId frames = reading.result.value;
  const ValueId average = b.emit(pool, {wrapper != nullptr ? ops::dequantize(b, frames, wrapper->inputs[0]) : frames});
  const size_t axis = x.axis - 2;
  ops::Window along_time = ops::Window::of(Ints(window.rank(), 1));
  along_time.kernel[axis] = window.kernel[axis];
  along_time.strides[axis] = window.strides[axis];
  along_time.dilations[axis] = window.dilations[axis];
  const ValueId share = b.emit(ops::AveragePool{along_time}, {ops::cast(b, counts, b.element(average))});
  const ValueId result = ops::div(b, average, share);
  if (wrapper == nullptr) return with_result(reading, result);
  ops::Quantized to_levels = wrapper->around(ops::Identity{});
  to_levels.inputs.clear();
  return with_result(reading, ops::emit_quantized(b, to_levels, {result}));
}

/// The walk's Resize, for an input with another number of frames.
class Upsampler {
 public:
  Upsampler(Walk& walk, const Flow& x)
      : node_op_(walk.node().op), op_(*inner_op<ops::Resize>(walk)), axis_(x.axis), facts_(walk.facts_at(x)) {
    const Inputs in = facts_.inputs();
    for (size_t input = 1; input < in.size(); ++input) {
      if (in.has(input) && in.constant(input) == nullptr) throw Blocked{"takes sizes that are not constant for"};
    }
    const int64_t before = in.shape(0)[axis_].value();
    sizes_ = op_.shapes(in).at(0).sizes();
    factor_ = sizes_[axis_] / before;
    if (factor_ * before != sizes_[axis_] || factor_ < 1)
      throw Blocked{"resizes time by a factor that is not whole in"};
  }

  int64_t factor() const { return factor_; }
  bool is_given_sizes() const { return facts_.inputs().has(kSizes) && facts_.inputs()[kSizes].size() != 0; }

  /// The lowest and highest input frame that each of the outputs for one input frame blends, counted from that frame.
  std::vector<std::pair<int64_t, int64_t>> reach() const {
    constexpr int64_t kFrames = 9;
    constexpr int64_t kMiddle = kFrames / 2;
    const auto taps = op_.taps(at(kFrames).inputs(), axis_);
    std::vector<std::pair<int64_t, int64_t>> reach(static_cast<size_t>(factor_));
    for (int64_t phase = 0; phase < factor_; ++phase) {
      auto& [low, high] = reach[phase];
      for (const ops::Resize::Tap& tap : taps.at(kMiddle * factor_ + phase)) {
        if (std::abs(tap.weight) < 1e-6) continue;
        low = std::min(low, tap.index - kMiddle);
        high = std::max(high, tap.index - kMiddle);
      }
    }
    return reach;
  }

  ValueId emit(Timeline& b, ValueId x) const {
    const InputFacts facts = at(b.shape(x)[axis_].value());
    const Inputs in = facts.inputs();
    ValueIds inputs{x};
    for (size_t input = 1; input < in.size(); ++input)
      inputs.push_back(in.has(input) ? b.constant(in[input]) : ValueId{});
    return b.emit(node_op_, std::move(inputs));
  }

 private:
  static constexpr size_t kSizes = 3;

  InputFacts at(int64_t frames) const {
    InputFacts facts = facts_;
    Dims dims = facts[0].type.shape.dims();
    dims[axis_] = frames;
    facts[0].type.shape = dims;
    if (!is_given_sizes()) return facts;
    Ints sizes = sizes_;
    sizes[axis_] = frames * factor_;
    Ints listed;
    for (const int64_t axis : op_.axes) listed.push_back(sizes[Axis(axis).in(sizes.size())]);
    facts[kSizes] = Fact::of(integer_list(op_.axes.empty() ? sizes : listed));
    return facts;
  }

  Op node_op_;
  ops::Resize op_;
  size_t axis_;
  InputFacts facts_;
  Ints sizes_;
  int64_t factor_ = 1;
};

}  // namespace

Flow stream_conv(Walk& walk, const Flow& x) {
  ops::Conv conv = *inner_op<ops::Conv>(walk);
  const SlidingWindow sliding = slide(walk, x, conv.window, zero_point_of(walk, x), true);
  conv.window = sliding.window;
  return with_result(sliding.reading, emit_instead(walk, conv, sliding.reading.result.value));
}

Flow stream_pool(Walk& walk, const Flow& x) {
  const auto* max_pool = inner_op<ops::MaxPool>(walk);
  const auto* average_pool = inner_op<ops::AveragePool>(walk);
  const ops::Window& window = max_pool != nullptr ? max_pool->window : average_pool->window;
  if (walk.has_fixed_length()) {
    const Shape shape = walk.facts_at(x)[0].type.shape;
    const int64_t frames = shape[x.axis].value();
    if (frames > kLongestLocalPool && window.span(x.axis - 2) >= frames &&
        window.output_sizes(shape)[x.axis - 2] == 1) {
      throw Blocked{max_pool != nullptr ? "takes the largest over all of time in" : "averages all of time in", true};
    }
  }
  return max_pool != nullptr ? stream_max_pool(walk, x, *max_pool) : stream_average_pool(walk, x, *average_pool);
}

// Each step gives the outputs that its last input frame completes. They also hold taps of a few earlier frames, so
// those are read again, and the pads crop away what belongs to other steps. No output is computed twice, and the bias
// and whatever is fused after it see finished sums.
Flow stream_conv_transpose(Walk& walk, const Flow& input) {
  Timeline& b = walk.timeline();
  ops::ConvTranspose conv = *inner_op<ops::ConvTranspose>(walk);
  conv.window = conv.with_given_pads();
  const size_t axis = input.axis - 2;
  const int64_t stride = conv.window.strides[axis];
  const int64_t span = conv.window.span(axis);
  const int64_t before = conv.window.pads_before[axis];
  const int64_t extra = span - stride - before - conv.window.pads_after[axis];
  const int64_t earlier = ceil_div(span, stride) - 1;

  Flow x = b.padded(input);
  const bool passes_end = extra - walk.unread_tail(x.axis) + before > 0;
  if (passes_end) x = b.settled(x);
  x = b.delayed(x, std::max(x.delay, ceil_div(-before, stride)));
  const Reading reading{x, x, {-earlier, earlier + b.frames(x)}, span - 1 - stride >= before, passes_end};
  const ValueId window = b.read_constant_padded(reading, zero_point_of(walk, x));

  conv.window.pads_before[axis] = earlier * stride;
  conv.window.pads_after[axis] = span - stride;
  Flow y = x.with(emit_instead(walk, conv, window), x.axis);
  y.delay = checked_multiply(x.delay, stride) + before;
  y.length = x.length.scaled(stride, 1) + extra;
  y.is_steady = false;
  return y;
}

Flow stream_resize(Walk& walk, const Flow& input) {
  using Coordinates = ops::Resize::Coordinates;
  Timeline& b = walk.timeline();
  const ops::Resize& resize = *inner_op<ops::Resize>(walk);
  if (resize.coordinates == Coordinates::tf_crop_and_resize) throw Blocked{"crops to a share of the whole of"};
  if (resize.aspect_ratio != ops::Resize::AspectRatio::stretch) throw Blocked{"keeps the aspect ratio of the whole of"};
  const Upsampler upsampler(walk, input);
  const int64_t factor = upsampler.factor();
  const Flow x = b.padded(input);
  if (walk.follows_length(2)) throw Blocked{"needs the length of the whole sequence for"};
  if (upsampler.is_given_sizes() && !walk.has_fixed_length()) {
    const Length length = walk.measure(x.length.input(), checked_multiply(x.length.growth(), factor),
                                       [&](const Inputs& in) { return resize.shapes(in).at(0)[x.axis].value(); });
    walk.require_alignment(length.input(), "resizes to the size of another tensor", Alignment::Choice::none,
                           [&](int64_t frames) { return length(frames) == factor * x.length(frames); });
  }
  if (factor == 1) return x.with(upsampler.emit(b, x.value), x.axis);
  if (resize.mode == ops::Resize::Mode::cubic && (resize.exclude_outside || resize.antialias)) {
    throw Blocked{"weighs the frames differently at the ends of"};
  }
  if (resize.coordinates == Coordinates::align_corners) {
    throw Blocked{"aligns corners, so that its weights depend on the length of",
                  false,
                  {{.hint = Hint("export the model with align_corners=False")}}};
  }

  // An output lags until the last frame that it blends has come, and the step then needs some earlier frames too.
  const auto reach = upsampler.reach();
  int64_t lag = 0;
  for (int64_t phase = 0; phase < factor; ++phase) lag = std::max(lag, reach[phase].second * factor - phase);
  int64_t earlier = 0;
  for (int64_t slot = 0; slot < factor; ++slot) {
    const int64_t frame = floor_div(slot - lag, factor);
    earlier = std::max(earlier, -frame - reach[slot - lag - frame * factor].first);
  }
  const Reading reading = b.read(x, {.span = earlier + 1,
                                     .padding = {.mode = Padding::Mode::edge, .before = earlier},
                                     .length = x.length + ceil_div(lag, factor)});
  const ValueId resized = upsampler.emit(b, reading.result.value);
  Flow y = with_result(reading, b.part(resized, x.axis, earlier * factor - lag, b.frames(x) * factor));
  y.delay = checked_multiply(y.delay, factor) + lag;
  y.length = x.length.scaled(factor, 1);
  return y;
}

}  // namespace brink::stream
