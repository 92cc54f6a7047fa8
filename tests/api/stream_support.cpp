#include "stream_support.h"

#include "base/frames.h"
#include "base/numbers.h"
#include "graph/copier.h"
#include "graph/operators/build.h"
#include "ops/indexing/range.h"
#include "ops/indexing/scatter.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/pool.h"
#include "ops/layers/recurrent.h"
#include "ops/movement/pad.h"
#include "ops/movement/slice.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/softmax.h"
#include "ops/vision/resize.h"

namespace brink::testing {
namespace {

constexpr int64_t kTime = 2;

Tensor resized(const Tensor& tensor, size_t axis, int64_t frames) {
  Ints shape = tensor.shape();
  shape[axis] = frames;
  return {tensor.type(), shape};
}

/// Every tensor between layers is [batch, channels, time] or [batch, channels, time, frequency].
class LayerMaker {
 public:
  LayerMaker(Graph& graph, Random& random) : b_(graph), random_(random) {}

  ValueId chain(ValueId x, int64_t layers, int depth) {
    for (; layers > 0; --layers) {
      b_.set_origins({{"layer" + std::to_string(++count_), "Random"}});
      if (random_.chance(0.4F)) x = with_poisoned_rubbish(x);
      x = depth < 2 && random_.chance(0.2F) ? diamond(x, depth) : layer(x, depth == 0);
    }
    return x;
  }

  /// The same frames, but filler, which is zeros, becomes an infinity or NaN.
  ValueId with_poisoned_filler(ValueId x) {
    return poisoned_unless(x, ops::unary(b_, ops::Unary::Function::abs, ops::unary(b_, ops::Unary::Function::sign, x)));
  }

 private:
  /// `real` is 1 where `x` is to stay as it is, and otherwise 0.
  ValueId poisoned_unless(ValueId x, ValueId real) {
    switch (random_.integer(0, 3)) {
      case 0:
        return ops::add(b_, x, ops::unary(b_, ops::Unary::Function::log, real));
      case 1:
        return ops::div(b_, x, real);
      case 2:
        return ops::mul(b_, x, ops::div(b_, real, real));
      default:
        // These fail, and do not just give NaN: a division by zero, and an index of 7 into a table of two.
        const ValueId whole = ops::cast(b_, real, ElementType::i64);
        const auto number = [&](int value) { return ops::scalar_like(b_, whole, value); };
        const ValueId index = random_.chance(0.5F) ? ops::div(b_, number(1), whole)
                                                   : ops::sub(b_, number(7), ops::mul(b_, whole, number(6)));
        return ops::mul(b_, x, ops::gather(b_, b_.constant(floats({2}, {0, 1})), index, 0));
    }
  }

  /// The same frames, later. A convolution that looks ahead gives zeros before its first frame and after its last.
  ValueId with_poisoned_rubbish(ValueId x) {
    const int64_t taps = random_.integer(2, 4);
    ops::Window window = ops::Window::of(Ints(b_.rank(x) - 2, 1));
    window.kernel[0] = taps;
    window.pads_after[0] = taps - 1;
    Ints shape{size(x, 1), 1};
    shape.insert(shape.end(), window.kernel.begin(), window.kernel.end());
    Tensor first_tap(ElementType::f32, shape);
    for (int64_t channel = 0; channel < size(x, 1); ++channel) first_tap.values<float>()[channel * taps] = 1;
    const ValueId is_finite = ops::binary(b_, ops::Binary::Function::less, x, ops::scalar_like(b_, x, 1e30));
    const ValueId ones = ops::cast(b_, is_finite, ElementType::f32);
    return poisoned_unless(x, b_.emit(ops::Conv{window, size(x, 1)}, {ones, b_.constant(first_tap)}));
  }

  int64_t size(ValueId x, size_t axis) const { return b_.shape(x)[axis].value(); }
  int64_t frames(ValueId x) const { return size(x, kTime); }
  ValueId weights(Ints shape) {
    const float most = product(shape) > 500 ? 0.1F : 0.6F;
    return b_.constant(random_.floats(std::move(shape), -most, most));
  }

  /// Within a branch, a layer keeps the shape.
  ValueId layer(ValueId x, bool is_free) {
    const bool may_grow = is_free && frames(x) < 100;
    switch (random_.integer(0, is_free ? 16 : 9)) {
      case 0:
      case 1:
        return conv(x, is_free);
      case 2:
        return padded_conv(x, is_free);
      case 3:
        return chomped_conv(x);
      case 4:
        return pool(x, is_free);
      case 5:
        return b_.rank(x) == 3 ? recurrent(x) : b_.emit(ops::Softmax{1}, {x});
      case 6:
        return cumulative_mean(x);
      case 7:
        return ops::unary(b_, ops::Unary::Function::tanh, x);
      case 8:
        return shifted(x);
      case 9:
        return b_.rank(x) == 3 ? attention(x) : x;
      case 14:
        return may_grow && b_.rank(x) == 3 && frames(x) > 2 && size(x, 1) < 5 ? overlap_add(x) : x;
      case 15:
        return may_grow ? transposed_conv(x) : x;
      case 10:
        return may_grow ? upsampled(x) : x;
      case 11:
        return sliced(x);
      case 12:
        return b_.rank(x) == 3 ? regrouped(x) : x;
      case 13:
        return between_data(x);
      default:
        return padded(x, random_.integer(0, 4), random_.integer(0, 4));
    }
  }

  ValueId diamond(ValueId x, int depth) {
    const ValueId left = chain(x, random_.integer(1, 2), depth + 1);
    const ValueId right = chain(x, random_.integer(0, 2), depth + 1);
    if (depth == 0 && random_.chance(0.3F)) return ops::concat(b_, {left, right}, 1);
    return random_.chance(0.5F) ? ops::add(b_, left, right) : ops::mul(b_, right, left);
  }

  /// Keeps the size of the frequency axis.
  ops::Window window(ValueId x, int64_t kernel, int64_t dilation) {
    ops::Window window = ops::Window::of(Ints(b_.rank(x) - 2, 3));
    window.pads_before = window.pads_after = Ints(window.rank(), 1);
    window.kernel[0] = kernel;
    window.dilations[0] = dilation;
    window.pads_before[0] = window.pads_after[0] = 0;
    return window;
  }

  /// Pads so that at least two frames come out, or exactly as many as go in.
  void place(ops::Window& window, ValueId x, bool is_free, int64_t most_pad) {
    const int64_t span = window.span(0);
    window.pads_before[0] = random_.integer(0, span - 1);
    window.pads_after[0] = span - 1 - window.pads_before[0];
    if (random_.chance(0.15F) && window.dilations[0] == 1) {
      window.padding = random_.pick({ops::Window::Padding::same_upper, ops::Window::Padding::same_lower});
      window.strides[0] = is_free && frames(x) > 3 ? random_.integer(1, 3) : 1;
      return;
    }
    const int64_t stride = random_.pick({1, 1, 2, 3});
    const int64_t before = random_.integer(0, most_pad);
    const int64_t after = random_.integer(0, most_pad);
    if (!is_free || frames(x) + before + after < span + stride) return;
    window.strides[0] = stride;
    window.pads_before[0] = before;
    window.pads_after[0] = after;
  }

  ValueId convolve(ValueId x, const ops::Window& window, bool keeps_channels) {
    const int64_t groups = random_.chance(0.3F) ? size(x, 1) : 1;
    const int64_t channels = keeps_channels || groups > 1 ? size(x, 1) : random_.integer(1, 4);
    Ints shape{channels, size(x, 1) / groups};
    shape.insert(shape.end(), window.kernel.begin(), window.kernel.end());
    return b_.emit(ops::Conv{window, groups}, {x, weights(shape), weights({channels})});
  }

  ValueId conv(ValueId x, bool is_free) {
    ops::Window sliding = window(x, random_.integer(1, 4), random_.integer(1, 3));
    place(sliding, x, is_free, sliding.span(0) + 1);
    return convolve(x, sliding, !is_free);
  }

  ValueId padded(ValueId x, int64_t before, int64_t after) {
    using Mode = ops::Pad::Mode;
    Mode mode = random_.pick({Mode::constant, Mode::constant, Mode::edge, Mode::reflect, Mode::symmetric});
    if (mode != Mode::constant && std::max(before, after) >= frames(x)) mode = Mode::edge;
    Ints pads(2 * b_.rank(x));
    pads[kTime] = before;
    pads[b_.rank(x) + kTime] = after;
    const ValueId fill = random_.chance(0.3F) ? ops::scalar_like(b_, x, 0.7) : ValueId{};
    return b_.emit(ops::Pad{mode}, {x, ops::integers(b_, pads), fill});
  }

  ValueId padded_conv(ValueId x, bool is_free) {
    ops::Window sliding = window(x, random_.integer(1, 4), random_.integer(1, 2));
    const int64_t before = random_.integer(0, sliding.span(0) - 1);
    sliding.strides[0] = is_free && frames(x) > 3 ? random_.integer(1, 3) : 1;
    return convolve(padded(x, before, sliding.span(0) - 1 - before), sliding, true);
  }

  ValueId chomped_conv(ValueId x) {
    ops::Window sliding = window(x, random_.integer(2, 3), random_.integer(1, 4));
    sliding.pads_before[0] = sliding.pads_after[0] = sliding.span(0) - 1;
    return ops::slice(b_, convolve(x, sliding, true), kTime, 0, 1 - sliding.span(0));
  }

  ValueId pool(ValueId x, bool is_free) {
    ops::Window sliding = window(x, random_.integer(1, 4), 1);
    place(sliding, x, is_free, sliding.span(0) - 1);
    sliding.ceil_mode = sliding.padding == ops::Window::Padding::given && random_.chance(0.4F);
    if (random_.chance(0.4F)) return b_.emit(ops::MaxPool{sliding}, {x});
    return b_.emit(ops::AveragePool{sliding, random_.chance(0.5F)}, {x});
  }

  ValueId transposed_conv(ValueId x) {
    ops::Window sliding = window(x, random_.integer(1, 5), random_.integer(1, 2));
    sliding.strides[0] = random_.integer(1, 3);
    const int64_t before = random_.integer(-1, 3);
    const int64_t after = random_.integer(-2, 3);
    if ((frames(x) - 1) * sliding.strides[0] + sliding.span(0) - before - after >= 2) {
      sliding.pads_before[0] = before;
      sliding.pads_after[0] = after;
    }
    const int64_t channels = size(x, 1) < 16 ? 2 : 16;
    Ints shape{size(x, 1), channels};
    shape.insert(shape.end(), sliding.kernel.begin(), sliding.kernel.end());
    return b_.emit(ops::ConvTranspose{sliding}, {x, weights(shape), weights({channels})});
  }

  ValueId upsampled(ValueId x) {
    using ops::Resize;
    const Resize resize{.mode = random_.pick({Resize::Mode::nearest, Resize::Mode::linear, Resize::Mode::cubic}),
                        .coordinates = random_.pick({Resize::Coordinates::half_pixel, Resize::Coordinates::asymmetric}),
                        .rounding = random_.pick(
                            {Resize::Rounding::floor, Resize::Rounding::round_prefer_ceil, Resize::Rounding::ceil})};
    Ints factors(b_.rank(x), 1);
    factors[kTime] = random_.integer(1, 4);
    if (factors.size() > 3) factors.back() = random_.integer(1, 2);
    if (random_.chance(0.5F)) {
      return b_.emit(resize, {x, {}, b_.constant(converted(integer_list(factors), ElementType::f32))});
    }
    return b_.emit(resize, {x, {}, {}, ops::mul(b_, ops::shape_of(b_, x), ops::integers(b_, factors))});
  }

  ValueId recurrent(ValueId x) {
    using Cell = ops::Recurrent::Cell;
    const int64_t hidden = size(x, 1);
    const ops::Recurrent cell{.cell = random_.pick({Cell::rnn, Cell::gru, Cell::lstm}), .hidden_size = hidden};
    const int64_t rows = cell.gates() * hidden;
    const ValueId initial = random_.chance(0.5F) ? weights({1, size(x, 0), hidden}) : ValueId{};
    const ValueId y = b_.emit(cell, {ops::transpose(b_, x, {2, 0, 1}),
                                     weights({1, rows, hidden}),
                                     weights({1, rows, hidden}),
                                     weights({1, 2 * rows}),
                                     {},
                                     initial});
    return ops::transpose(b_, ops::squeeze(b_, y, {1}), {1, 2, 0});
  }

  ValueId cumulative_mean(ValueId x) {
    const ValueId axis = ops::scalar(b_, ElementType::i64, kTime);
    const ValueId ones = ops::fill(b_, ops::scalar_like(b_, x, 1), ops::shape_of(b_, x));
    return ops::div(b_, b_.emit(ops::CumSum{random_.chance(0.3F)}, {x, axis}), b_.emit(ops::CumSum{}, {ones, axis}));
  }

  /// Later or earlier, at the same length.
  ValueId shifted(ValueId x) {
    const int64_t shift = random_.integer(1, 3);
    if (frames(x) < 2) return x;
    if (random_.chance(0.5F)) return ops::slice(b_, padded(x, 0, shift), kTime, shift, INT64_MAX);
    const ValueId end = ops::size_of_axis(b_, x, kTime);
    return b_.emit(ops::Slice{}, {padded(x, shift, 0), ops::integers(b_, {0}), end, ops::integers(b_, {kTime})});
  }

  ValueId sliced(ValueId x) {
    const int64_t start = random_.integer(0, 3);
    const int64_t trim = random_.integer(0, 3);
    const int64_t step = random_.pick({1, 1, 2, 3});
    if (frames(x) - start - trim <= step) return x;
    return ops::slice(b_, x, kTime, start, trim == 0 ? INT64_MAX : -trim, step);
  }

  /// Moves channels into time, or time into channels.
  ValueId regrouped(ValueId x) {
    const int64_t channels = size(x, 1);
    const bool splits = frames(x) % 2 == 0 && frames(x) > 2 && channels < 5;
    const int64_t next = splits ? 2 * channels : channels % 2 == 0 ? channels / 2 : channels;
    return ops::transpose(b_, ops::reshape(b_, ops::transpose(b_, x, {0, 2, 1}), {size(x, 0), -1, next}), {0, 2, 1});
  }

  /// 0, step, 2 * step and so on, one for each frame.
  ValueId positions(ValueId x, int64_t step) {
    const auto number = [&](int64_t value) { return ops::scalar(b_, ElementType::i64, static_cast<double>(value)); };
    const ValueId count = ops::squeeze(b_, ops::size_of_axis(b_, x, kTime), {0});
    return b_.emit(ops::Range{}, {number(0), ops::mul(b_, count, number(step)), number(step)});
  }

  /// Over a band of frames or of chunks, or over all the earlier ones.
  ValueId attention(ValueId x) {
    using Function = ops::Binary::Function;
    const int64_t chunk = random_.pick({1, 1, 2, 3});
    const int64_t ahead = random_.pick({0, 0, 1, 2});
    if (frames(x) <= chunk * (ahead + 1)) return x;
    const ValueId chunks = ops::div(b_, positions(x, 1), ops::integers(b_, {chunk}));
    const ValueId behind = ops::sub(b_, ops::unsqueeze(b_, chunks, {1}), chunks);
    ValueId mask = ops::binary(b_, Function::greater_or_equal, behind, ops::integers(b_, {-ahead}));
    if (random_.chance(0.8F)) {
      const ValueId is_near = ops::binary(b_, Function::less, behind, ops::integers(b_, {random_.integer(1, 5)}));
      mask = ops::binary(b_, Function::logical_and, mask, is_near);
    }
    const ValueId bounded = ops::unary(b_, ops::Unary::Function::softsign, x);
    const ValueId scores = b_.emit(ops::MatMul{}, {ops::transpose(b_, bounded, {0, 2, 1}), bounded});
    const ValueId hidden = ops::where(b_, mask, ops::scalar_like(b_, x, 0), ops::scalar_like(b_, x, -1e30));
    return b_.emit(ops::MatMul{.transpose_b = true}, {x, b_.emit(ops::Softmax{}, {ops::add(b_, scores, hidden)})});
  }

  /// The channels of each frame are a window of the result.
  ValueId overlap_add(ValueId x) {
    const int64_t hop = random_.integer(1, 3);
    const int64_t offset = random_.integer(0, 4);
    const ValueId starts = ops::add(b_, ops::unsqueeze(b_, positions(x, hop), {1}), ops::integers(b_, {offset}));
    const ValueId places = ops::add(b_, starts, ops::integers(b_, first_integers(static_cast<size_t>(size(x, 1)))));
    const ValueId total = ops::add(b_, ops::mul(b_, ops::size_of_axis(b_, x, kTime), ops::integers(b_, {hop})),
                                   ops::integers(b_, {offset + size(x, 1) - hop + random_.integer(0, 2)}));
    const ValueId base =
        ops::fill(b_, ops::scalar_like(b_, x, 0.5), ops::concat(b_, {total, ops::integers(b_, {size(x, 0)})}, 0));
    const ValueId updates = ops::reshape(b_, ops::transpose(b_, x, {2, 1, 0}), {-1, size(x, 0)});
    const ValueId sums =
        b_.emit(ops::ScatterND{ops::ScatterMode::add}, {base, ops::reshape(b_, places, {-1, 1}), updates});
    return ops::unsqueeze(b_, ops::transpose(b_, sums, {1, 0}), {1});
  }

  ValueId between_data(ValueId x) {
    Ints head = b_.shape(x).sizes();
    Ints tail = head;
    head[kTime] = random_.integer(0, 3);
    tail[kTime] = random_.integer(0, 3);
    return ops::concat(b_, {weights(head), x, weights(tail)}, kTime);
  }

  Builder b_;
  Random& random_;
  int count_ = 0;
};

}  // namespace

std::vector<Tensor> run_stream(Stream& stream, const StreamInfo& info, const std::vector<Tensor>& inputs,
                               Random& random, int64_t largest_push) {
  std::vector<Tensor> outputs(info.outputs.size());
  const auto gather = [&](const std::vector<Tensor>& ready) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto axis = info.outputs[i].axis;
      if (!axis || !outputs[i]) {
        outputs[i] = ready[i];
        continue;
      }
      const int64_t before = outputs[i].shape()[*axis];
      Tensor longer = resized(ready[i], *axis, before + ready[i].shape()[*axis]);
      copy_frames(outputs[i], 0, longer, 0, before, *axis);
      copy_frames(ready[i], 0, longer, before, ready[i].shape()[*axis], *axis);
      outputs[i] = longer;
    }
  };

  Ints done(inputs.size());
  for (bool has_more = true; has_more;) {
    has_more = false;
    std::vector<Tensor> pieces = inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto axis = info.inputs[i].axis;
      if (!axis) continue;
      const int64_t count = std::min(random.integer(0, largest_push), inputs[i].shape()[*axis] - done[i]);
      pieces[i] = resized(inputs[i], *axis, count);
      copy_frames(inputs[i], done[i], pieces[i], 0, count, *axis);
      done[i] += count;
      has_more = has_more || done[i] < inputs[i].shape()[*axis];
    }
    gather(stream.push(pieces));
  }
  gather(stream.flush());
  return outputs;
}

Graph with_open_axis(const Graph& graph, size_t axis) {
  std::vector<Fact> facts;
  for (const Port& port : graph.inputs()) facts.push_back(graph.fact(port.value));
  Dims dims = facts[0].type.shape.dims();
  dims[axis] = Dim::symbol("time", 1);
  facts[0].type.shape = dims;
  return specialized(graph, facts);
}

Graph random_streamable_graph(Random& random, int64_t frames, bool may_be_wide) {
  Graph graph;
  Ints shape{random.pick({1, 1, 2}), random.integer(1, 4), frames};
  if (random.chance(0.3F)) shape.push_back(random.integer(1, 4));
  if (may_be_wide && random.chance(0.1F)) shape[1] = random.pick({16, 24});
  LayerMaker maker(graph, random);
  ValueId x = graph.add_input("x", {ElementType::f32, shape});
  if (random.chance(0.7F)) x = maker.with_poisoned_filler(x);
  const ValueId middle = maker.chain(x, random.integer(1, 3), 0);
  if (random.chance(0.3F)) graph.add_output("middle", middle);
  graph.add_output("y", maker.chain(middle, random.integer(1, 3), 0));
  return graph;
}

}  // namespace brink::testing
