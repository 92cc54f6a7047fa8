// Whatever looks along time comes down to read(): the slots that a kernel needs for one chunk of its result. Those of
// earlier steps come from a history, a state that holds a tensor's last frames. The result is delayed until the last
// frame that it reads has arrived.
//
// Padding cannot be added ahead of time, since a step does not know where it is in the stream. Two counters tell it:
// the steps so far locate the first frame, and the filler fed after the end locates the last. Constant tables, indexed
// by them, give the masks for constant padding and the indices for mirrored padding.
#include "transform/stream/timeline.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/numbers.h"
#include "graph/operators/build.h"
#include "graph/operators/quantization.h"
#include "ops/quantized/quantization.h"
#include "ops/quantized/quantize_linear.h"
#include "transform/stream/streaming.h"

namespace brink::stream {
namespace {

using Function = ops::Binary::Function;

void check_count(int64_t count) {
  if (count > kMostCount || count < -kMostCount) {
    throw Unsupported("it would have to count {} frames, which is past the limit of {}", count, kMostCount);
  }
}

Ints integers_from(int64_t first, int64_t count) {
  check_count(count);
  Ints values = first_integers(static_cast<size_t>(count));
  for (int64_t& value : values) value += first;
  return values;
}

Ints affine(Ints values, int64_t factor, int64_t offset) {
  for (int64_t& value : values) value = value * factor + offset;
  return values;
}

/// How far past the last frame of `x` the kernel reads, at worst.
int64_t overhang_of(const Flow& x, const Slide& slide) {
  int64_t most = 0;
  for (int64_t frames = 0; frames < x.length.period(); ++frames) {
    const int64_t last_start = checked_multiply(slide.length(frames) - slide.unread_tail - 1, slide.stride);
    most = std::max(most, last_start + slide.span - slide.padding.before - x.length(frames));
  }
  return most;
}

/// The frame, counted from an end, that stands `distance` outside that end.
int64_t mirrored_frame(Padding::Mode mode, int64_t distance) {
  return mode == Padding::Mode::reflect ? distance : mode == Padding::Mode::symmetric ? distance - 1 : 0;
}

/// The integers that a value is dequantised from with one scale. Without a quantisation if there are none.
struct Levels {
  ValueId value;
  ops::QuantizationPtr quantization;
};

Levels levels_behind(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  if (node == nullptr || !node->op.is<ops::DequantizeLinear>()) return {};
  const ops::QuantizationPtr quantization = ops::quantization_of(graph, *node);
  return quantization && quantization->scales.size() == 1 ? Levels{node->inputs[0], quantization} : Levels{};
}

}  // namespace

Flow Flow::with(ValueId other, size_t other_axis) const {
  Flow flow = *this;
  flow.value = other;
  flow.axis = other_axis;
  flow.answers.clear();
  return flow;
}

std::string Timeline::subject() const { return origins().empty() ? "a node" : describe(origins().front()); }

ValueId Timeline::part(ValueId x, size_t axis, int64_t first, int64_t count) {
  if (first == 0 && shape(x)[axis] == count) return x;
  return ops::slice(*this, x, static_cast<int64_t>(axis), first, first + count);
}

std::string Timeline::state_name(const std::string& stem) const {
  const auto& states = graph().states();
  std::string name = stem;
  const auto is_taken = [&](const State& state) { return state.name == name; };
  for (int copy = 2; std::any_of(states.begin(), states.end(), is_taken); ++copy) name = format("{}{}", stem, copy);
  return name;
}

ValueId Timeline::add_state(const std::string& stem, ElementType type, Ints sizes) {
  return graph().add_state(state_name(stem), Tensor(type, std::move(sizes)));
}

ValueId Timeline::recall_all(ValueId x, size_t axis) {
  for (const History& past : pasts_) {
    if (past.of == x && past.axis == axis) return past.window;
  }
  Dims dims = shape(x).dims();
  // Those that grow at one rate have one size.
  const auto peer =
      std::ranges::find_if(pasts_, [&](const History& past) { return shape(past.of)[past.axis] == dims[axis]; });
  dims[axis] = peer != pasts_.end() ? shape(peer->window)[peer->axis] - dims[axis] : Dim::symbol("past");
  const std::string name = state_name((origins().empty() ? "brink" : origins().front().name) + ".past");
  const ValueId state = graph().add_growing_state(name, {element(x), dims}, axis);
  pasts_.push_back({x, axis, ops::concat(*this, {state, x}, static_cast<int64_t>(axis)), 0});
  graph().write_state(state, pasts_.back().window);
  return pasts_.back().window;
}

ValueId Timeline::recall(ValueId x, size_t axis, Slots slots) {
  if (slots.first >= 0) return part(x, axis, slots.first, slots.count);
  check_count(slots.first);
  const auto holds_x = [&](const History& history) { return history.of == x && history.axis == axis; };
  const auto index =
      static_cast<size_t>(std::find_if(histories_.begin(), histories_.end(), holds_x) - histories_.begin());
  if (index == depths_->size()) depths_->push_back(0);
  int64_t& depth = (*depths_)[index];
  depth = std::max(depth, -slots.first);

  if (index == histories_.size()) histories_.push_back({x, axis, {}, 0});
  History& history = histories_[index];
  if (history.depth < depth) {
    Ints sizes = shape(x).sizes();
    const int64_t chunk = std::exchange(sizes[axis], depth);
    const std::string reader = origins().empty() ? "brink" : origins().front().name;
    const ValueId state = add_state(reader + ".history", element(x), sizes);
    // The CPU turns exactly this pattern into a view that slides along one buffer.
    history.window = ops::concat(*this, {state, x}, static_cast<int64_t>(axis));
    history.depth = depth;
    graph().write_state(state, part(history.window, axis, chunk, depth));
  }
  return part(history.window, axis, depth + slots.first, slots.count);
}

ValueId Timeline::recall_frames(ValueId x, size_t axis, Slots slots) {
  const Levels levels = levels_behind(graph(), x);
  if (!levels.quantization) return recall(x, axis, slots);
  return ops::dequantize(*this, recall(levels.value, axis, slots), levels.quantization);
}

Flow Timeline::delayed(const Flow& x, int64_t delay) {
  if (delay == x.delay) return x;
  Flow late = x.with(x.value, x.axis);
  late.delay = delay;
  if (x.is_steady) return late;
  // A masked copy has the same real frames, and a history already.
  for (const Zeroed& copy : zeroed_) {
    if (copy.source.value == x.value && copy.source.delay == x.delay && copy.source.length == x.length) {
      late.value = copy.value;
    }
  }
  late.value = recall_frames(late.value, x.axis, {x.delay - delay, frames(x)});
  return late;
}

Flow Timeline::settled(const Flow& x) { return delayed(x, std::max(x.delay, -x.length(0))); }

Flow Timeline::padded(const Flow& x) {
  if (!x.pad) return x;
  Flow bare = x;
  bare.pad.reset();
  return read(bare, {.padding = x.pad->padding, .length = x.pad->length}).result;
}

Reading Timeline::read(Flow x, const Slide& slide) {
  const Padding& padding = slide.padding;
  const bool mirrors = padding.mode != Padding::Mode::constant && padding.mode != Padding::Mode::data;
  const int64_t overhang = overhang_of(x, slide);
  check_count(overhang);
  if (overhang > 0) x = settled(x);

  // The slot that completes the first frame of the result.
  int64_t ready = x.delay + slide.span - 1 - padding.before;
  if (mirrors && padding.before > 0) ready = std::max(ready, x.delay + mirrored_frame(padding.mode, padding.before));
  const int64_t delay = std::max<int64_t>(0, floor_div(ready, slide.stride));
  check_count(delay);

  Reading reading{.result = x.with({}, x.axis),
                  .source = x,
                  .slots = {x.delay - padding.before - delay * slide.stride, frames(x) - slide.stride + slide.span},
                  .passes_start = padding.before > 0,
                  .passes_end = overhang > 0};
  reading.result.delay = delay;
  reading.result.length = slide.length;
  reading.result.is_steady = false;
  if (!reading.passes_start && !reading.passes_end) {
    reading.result.value = recall(x.value, x.axis, reading.slots);
  } else if (mirrors) {
    reading.result.value = read_mirrored(reading, slide, overhang);
  } else if (padding.mode == Padding::Mode::data) {
    reading.result.value = read_between_data(reading, padding, overhang);
  } else {
    reading.result.value = read_constant_padded(reading, padding.fill);
  }
  return reading;
}

ValueId Timeline::read_constant_padded(const Reading& reading, ValueId fill) {
  const Flow& x = reading.source;
  if (const Levels levels = fill ? Levels{} : levels_behind(graph(), x.value); levels.quantization) {
    const auto zero_point = static_cast<double>(levels.quantization->zero_points[0]);
    Reading of_levels = reading;
    of_levels.source.value = levels.value;
    const ValueId level = zero_point == 0 ? ValueId{} : ops::scalar_like(*this, levels.value, zero_point);
    return ops::dequantize(*this, read_constant_padded(of_levels, level), levels.quantization);
  }
  // A history starts as zeros, so for them it is enough to mask each frame once, on its way in.
  if (!fill) return recall(zeroed(x, reading.passes_start, reading.passes_end).value, x.axis, reading.slots);
  const ValueId real = is_real(x, reading.slots, reading.passes_start, reading.passes_end);
  const ValueId window = recall_frames(x.value, x.axis, reading.slots);
  return real ? ops::where(*this, real, window, fill) : window;
}

ValueId Timeline::read_mirrored(const Reading& reading, const Slide& slide, int64_t overhang) {
  const Flow& x = reading.source;
  const Padding::Mode mode = slide.padding.mode;
  const bool is_edge = mode == Padding::Mode::edge;
  const int64_t deepest = mirrored_frame(mode, std::max(slide.padding.before, overhang));
  rules_.at_least.push_back({x.length, deepest + 1, subject() + " pads with the frames of a tensor"});

  // The kernel's last position reads padding that repeats frames from further back than the kernel reaches.
  const int64_t reach_back = overhang > 0 ? overhang + mirrored_frame(mode, overhang) : 0;
  const int64_t first = std::min<int64_t>(0, reading.slots.first - std::max<int64_t>(0, reach_back - slide.span + 1));
  const int64_t size = frames(x) - first;
  const int64_t shift = mode == Padding::Mode::symmetric ? 1 : 0;

  ValueId indices = counts(integers_from(reading.slots.first - first, reading.slots.count));
  if (reading.passes_start) {
    const Ints starts = first_positions(x, first);
    const ValueId image = is_edge ? by_step(starts) : ops::sub(*this, by_step(affine(starts, 2, -shift)), indices);
    indices = ops::binary(*this, Function::max, indices, image);
  }
  if (reading.passes_end) {
    const Ints ends = last_positions(x, first, 0);
    const ValueId image = is_edge ? by_filler(x, ends) : ops::sub(*this, by_filler(x, affine(ends, 2, shift)), indices);
    indices = ops::binary(*this, Function::min, indices, image);
  }
  return ops::gather(*this, recall(x.value, x.axis, {first, size}), clamped(indices, size),
                     static_cast<int64_t>(x.axis));
}

ValueId Timeline::read_between_data(const Reading& reading, const Padding& padding, int64_t overhang) {
  const Flow& x = reading.source;
  const auto [first, count] = reading.slots;
  const ValueId slots = counts(integers_from(0, count));
  ValueId result = recall(x.value, x.axis, reading.slots);
  const auto overlay = [&](ValueId data, ValueId start, ValueId real) {
    const ValueId indices = clamped(ops::sub(*this, slots, start), shape(data)[x.axis].value());
    result = ops::where(*this, real, result, ops::gather(*this, data, indices, static_cast<int64_t>(x.axis)));
  };
  if (reading.passes_start) {
    overlay(padding.head, by_step(affine(first_positions(x, first), 1, -padding.before)),
            is_real(x, reading.slots, true, false));
  }
  if (reading.passes_end) {
    overlay(padding.tail, by_filler(x, affine(last_positions(x, first, -overhang), 1, 1)),
            is_real(x, reading.slots, false, true));
  }
  return result;
}

Ints Timeline::first_positions(const Flow& x, int64_t first_slot) const {
  Ints positions{x.delay - first_slot};
  while (positions.back() > 0) positions.push_back(positions.back() - frames(x));
  return positions;
}

Ints Timeline::last_positions(const Flow& x, int64_t first_slot, int64_t lowest) const {
  // Lengths repeat from chunk to chunk, so only the real frames of this step's input matter: its chunk less the filler.
  const int64_t chunk = inputs_[x.length.input()].chunk;
  Ints positions;
  do {
    check_count(std::ssize(positions));
    positions.push_back(x.delay + x.length(chunk - std::ssize(positions)) - 1 - first_slot);
  } while (positions.back() >= lowest);
  return positions;
}

ValueId Timeline::by_step(const Ints& table) {
  const int64_t last = std::ssize(table) - 1;
  return ops::gather(*this, counts(table), ops::binary(*this, Function::min, step(last), counts({last})));
}

ValueId Timeline::by_filler(const Flow& x, const Ints& table) {
  return ops::gather(*this, counts(table),
                     ops::binary(*this, Function::min, filler(x), counts({std::ssize(table) - 1})));
}

ValueId Timeline::is_real(const Flow& x, Slots slots, bool start, bool end) {
  Ints sizes(rank(x.value), 1);
  sizes[x.axis] = slots.count;
  const auto compare = [&](Function function, ValueId counter, const Ints& bounds) {
    return ops::binary(*this, function, counter, constant(from_integers(ElementType::i32, sizes, bounds)));
  };

  ValueId started;
  if (start && slots.first < x.delay) {
    Ints first_steps = integers_from(slots.first, slots.count);
    for (int64_t& slot : first_steps) slot = ceil_div(x.delay - slot, frames(x));
    started = compare(Function::greater_or_equal, step(first_steps.front()), first_steps);
  }
  if (!end) return started;

  const Ints last = last_positions(x, slots.first, 0);
  Ints most_filler(static_cast<size_t>(slots.count));
  for (int64_t slot = slots.count - 1, fed = 0; slot >= 0; --slot) {
    while (last[fed] >= slot) ++fed;
    most_filler[slot] = fed - 1;
  }
  const ValueId unfinished = compare(Function::less_or_equal, filler(x), most_filler);
  return started ? ops::binary(*this, Function::logical_and, started, unfinished) : unfinished;
}

Flow Timeline::zeroed(const Flow& x, bool start, bool end) {
  start = start && x.delay > 0;
  if (!start && !end) return x;
  for (const Zeroed& copy : zeroed_) {
    const Flow& source = copy.source;
    if (source.value == x.value && source.delay == x.delay && source.length == x.length && (copy.start || !start) &&
        (copy.end || !end)) {
      return x.with(copy.value, x.axis);
    }
  }
  // Multiplying by zero would keep NaN.
  const ValueId value =
      ops::where(*this, is_real(x, {0, frames(x)}, start, end), x.value, ops::scalar_like(*this, x.value, 0));
  zeroed_.push_back({x, start, end, value});
  return x.with(value, x.axis);
}

ValueId Timeline::is_within_first(int64_t steps) {
  return ops::binary(*this, Function::less_or_equal, step(steps + 1), counts({steps}));
}

ValueId Timeline::slot_numbers(int64_t frames, ElementType type) {
  if (!low_digit_) {
    low_digit_ = add_state("brink.position", ElementType::i32, {1});
    high_digit_ = add_state("brink.position_carry", ElementType::i32, {1});
  }
  const ElementType wide = is_float(type) && size_of(type) < 4 ? ElementType::f32 : type;
  const auto times = [&](ValueId digit, int64_t weight) {
    return ops::mul(*this, ops::cast(*this, digit, wide), ops::scalar(*this, wide, static_cast<double>(weight)));
  };
  const ValueId first =
      times(ops::add(*this, times(high_digit_, kMostCount), ops::cast(*this, low_digit_, wide)), frames);
  return ops::cast(*this, ops::add(*this, first, constant(from_integers(wide, {frames}, integers_from(0, frames)))),
                   type);
}

ValueId Timeline::slot_numbers_up_to(int64_t frames, int64_t most) {
  check_count(most);
  const int64_t last_step = ceil_div(most, frames);
  const ValueId steps = ops::binary(*this, Function::min, step(last_step), counts({last_step}));
  const ValueId slots = ops::add(*this, ops::mul(*this, steps, counts({frames})), counts(integers_from(0, frames)));
  return ops::binary(*this, Function::min, slots, counts({most}));
}

void Timeline::write_counters() {
  set_origins({});
  const auto next = [&](ValueId counter) { return ops::add(*this, counter, counts({1})); };
  if (step_) graph().write_state(step_, ops::binary(*this, Function::min, next(step_), counts({most_steps_})));
  if (!low_digit_) return;
  const ValueId wraps = ops::binary(*this, Function::greater_or_equal, low_digit_, counts({kMostCount - 1}));
  graph().write_state(low_digit_, ops::where(*this, wraps, counts({0}), next(low_digit_)));
  graph().write_state(high_digit_, ops::where(*this, wraps, next(high_digit_), high_digit_));
}

ValueId Timeline::step(int64_t most) {
  check_count(most);
  most_steps_ = std::max(most_steps_, most);
  if (!step_) step_ = add_state(kStepState, ElementType::i32, {1});
  return step_;
}

ValueId Timeline::filler(const Flow& x) {
  Input& input = inputs_[x.length.input()];
  if (!input.filler) input.filler = add_state(input.name + ".filler", ElementType::i32, {1});
  return input.filler;
}

ValueId Timeline::counts(const Ints& values) {
  return constant(from_integers(ElementType::i32, {std::ssize(values)}, values));
}

ValueId Timeline::clamped(ValueId indices, int64_t size) {
  return ops::binary(*this, Function::min, ops::binary(*this, Function::max, indices, counts({0})), counts({size - 1}));
}

}  // namespace brink::stream
