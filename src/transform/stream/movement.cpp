// Operators that move frames about. A reshape that merges or splits frames changes the flow's rate. A Pad along time,
// or a Concat with zeros, emits nothing and waits on the flow for its reader. A Slice skips frames and shortens the
// Length, or, if it counts its start from the end, slides a window.
//
// A model's bounds are often computed from its length, so they are compared at two lengths to see which end they keep
// to. In a model of a fixed length they are plain numbers; where those are ambiguous, the stream is held to that
// length.
#include <algorithm>
#include <numeric>
#include <utility>

#include "base/errors.h"
#include "base/numbers.h"
#include "graph/operators/build.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "transform/stream/rules.h"

namespace brink::stream {
namespace {

/// A Slice that ends at or after this means "to the end": exporters write the largest int32 or int64, or 1e9.
constexpr int64_t kOpenEnd = 1'000'000'000;
/// How many lengths are tried in search of those that a Reshape can divide.
constexpr int64_t kMostTrials = 1 << 14;

int64_t size_before(const Ints& sizes, size_t axis) { return product(std::span(sizes).first(axis)); }
int64_t size_after(const Ints& sizes, size_t axis) { return product(std::span(sizes).subspan(axis + 1)); }
Ints output_sizes(const Walk& walk, const InputFacts& facts) {
  return walk.node().op.infer(facts.inputs()).at(0).type.shape.sizes();
}

/// One period past the trial length.
InputFacts longer_facts(Walk& walk, size_t streamed_input) {
  return walk.facts_at(streamed_input, walk.trial_length(streamed_input) + walk.period(streamed_input));
}

struct Reshaped {
  Ints sizes;
  std::optional<size_t> time_axis;
};

/// The axis that grows with the length. A Reshape that splits time takes only some lengths.
Reshaped reshaped_at_any_length(Walk& walk, const Flow& x) {
  const size_t input = x.length.input();
  const auto sizes_at = [&](int64_t frames) -> std::optional<Ints> {
    try {
      return output_sizes(walk, walk.facts_at(input, frames));
    } catch (const Error&) {
      return std::nullopt;
    }
  };
  std::optional<Ints> first;
  std::optional<int64_t> fitting;
  for (int64_t frames = walk.trial_length(input), end = frames + kMostTrials; frames < end; ++frames) {
    const std::optional<Ints> found = sizes_at(frames);
    if (!found) continue;
    const Ints& sizes = *found;
    if (!first) std::tie(first, fitting) = std::pair(sizes, frames);
    if (sizes == *first || sizes.size() != first->size()) continue;
    const auto axis = std::mismatch(sizes.begin(), sizes.end(), first->begin()).first - sizes.begin();
    const bool is_sole = std::equal(sizes.begin() + axis + 1, sizes.end(), first->begin() + axis + 1);
    return {sizes, is_sole ? std::optional<size_t>(axis) : std::nullopt};
  }
  // That one is likely shorter than the trials so far.
  for (int64_t frames = 1; !fitting && frames < walk.trial_length(input); ++frames) {
    if (x.padded_length()(frames) > 0 && sizes_at(frames)) fitting = frames;
  }
  Blocked blocked{"takes only one length of", true};
  if (fitting) blocked.suggestions.push_back(walk.suggest_length(input, *fitting));
  throw blocked;
}

/// The axis that starts where time did.
Reshaped reshaped_at_fixed_length(Walk& walk, const Flow& x) {
  InputFacts facts = walk.facts_at(x);
  const Ints before = facts[0].type.shape.sizes();
  Reshaped result{output_sizes(walk, facts), std::nullopt};
  for (size_t axis = 0; axis < result.sizes.size(); ++axis) {
    if (size_before(result.sizes, axis) != size_before(before, x.axis)) continue;
    if (before[x.axis] > 1 ? result.sizes[axis] > 1 : result.sizes[axis] == 1 && result.time_axis != x.axis) {
      result.time_axis = axis;
    }
  }
  return result;
}

Padding::Mode mode_along_time(ops::Pad::Mode mode) {
  switch (mode) {
    case ops::Pad::Mode::constant:
      return Padding::Mode::constant;
    case ops::Pad::Mode::edge:
      return Padding::Mode::edge;
    case ops::Pad::Mode::reflect:
      return Padding::Mode::reflect;
    case ops::Pad::Mode::symmetric:
      return Padding::Mode::symmetric;
    case ops::Pad::Mode::wrap:
      break;
  }
  throw Blocked{"pads the start with the end of"};
}

bool is_zeros(const Tensor* tensor) {
  if (tensor == nullptr) return false;
  const std::vector<double> values = to_reals(*tensor);
  return std::all_of(values.begin(), values.end(), [](double value) { return value == 0; });
}

Ints constant_list(const Inputs& in, size_t input) {
  const auto values = in.integers(input);
  if (!values) throw Blocked{"takes positions that are not constant for"};
  return *values;
}

Ints sliced_axes(const Inputs& slice) {
  Ints axes = slice.has(3) ? constant_list(slice, 3) : first_integers(constant_list(slice, 1).size());
  for (int64_t& axis : axes) axis = static_cast<int64_t>(Axis(axis).in(slice.rank(0)));
  return axes;
}

/// Skips `start` frames, then takes every step-th, to a total of `length`.
Flow take_frames(Walk& walk, Flow x, int64_t start, int64_t step, const Length& length) {
  Padding padding = x.pad ? x.pad->padding : Padding{};
  padding.before -= start;
  const bool is_steady = x.is_steady && !x.pad;
  x.pad.reset();
  x = walk.timeline().read(x, {.stride = step, .padding = padding, .length = length}).result;
  if (step > 1) x.value = ops::slice(walk.timeline(), x.value, static_cast<int64_t>(x.axis), 0, INT64_MAX, step);
  x.is_steady = is_steady;
  return x;
}

/// At a fixed length, a trace has turned every bound that followed the length into a number.
SliceBounds baked_bounds(Walk& walk, const Flow& x, SliceBounds bounds, int64_t frames) {
  // A bound that spans the tensor, or leaves as much time as the input has, is that length, as in a Reshape.
  const auto is_whole_duration = [&](int64_t count) {
    return count * x.length.period() == walk.trial_length(x.length.input()) * x.length.growth();
  };
  const auto check = [&](int64_t position, int64_t reach, int64_t kept) {
    if (reach > frames && reach < kOpenEnd) {
      walk.timeline().rules().at_most.push_back(
          {x.padded_length(), reach, walk.timeline().subject() + " takes a part"});
    } else if (reach < frames && !is_whole_duration(kept)) {
      walk.doubt_position(x, position);
    }
  };

  const bool takes_last = frames > 1 && (bounds.start == -1 || bounds.start == frames - 1) && bounds.end >= frames;
  if (takes_last) {
    if (bounds.start != -1) walk.doubt_position(x, bounds.start);
    bounds.start = -1;
  } else if (bounds.start < 0) {
    const int64_t reach = -std::max(bounds.start, -kOpenEnd);
    check(bounds.start, reach, reach);
    bounds.start = std::max<int64_t>(0, frames - reach);
  }
  if (bounds.end >= 0) {
    check(bounds.end, bounds.end, std::min(bounds.end, frames) - bounds.start);
    bounds.end = bounds.end >= frames ? INT64_MAX : bounds.end - frames;
  }
  if (frames > 2 && bounds.start == 0 && bounds.end == 1 - frames) throw Blocked{"takes only the first frame of"};
  return bounds;
}

/// Where a bound of a Slice lies among that many frames.
int64_t from_start(int64_t position, int64_t frames) {
  return std::clamp<int64_t>(position < 0 ? position + frames : position, 0, frames);
}

/// The bounds of the walk's Slice along time. One that keeps its distance from the end is negative.
SliceBounds bounds_along_time(Walk& walk, const Flow& x, const Inputs& in) {
  SliceBounds bounds = slice_bounds(in, x.axis);
  const int64_t frames = in.shape(0)[x.axis].value();
  if (walk.has_fixed_length()) return baked_bounds(walk, x, bounds, frames);
  const size_t input = x.length.input();
  const InputFacts longer = longer_facts(walk, input);
  const SliceBounds later = slice_bounds(longer.inputs(), x.axis);
  if (later.start != bounds.start) {
    // A start that keeps pace with the length is a constant one, counted from the other end.
    const int64_t direction = bounds.start < 0 ? -1 : 1;
    if (later.start != bounds.start + direction * x.length.growth())
      throw Blocked{"starts at a share of the length of"};
    bounds.start = direction < 0 ? from_start(bounds.start, frames) : bounds.start - frames;
  }
  const bool takes_tail = bounds.start < 0;
  if (bounds.end >= 0 && bounds.end < kOpenEnd && later.end == bounds.end)
    throw Blocked{"takes only the first frames of"};
  if (takes_tail && later.end != bounds.end) {
    if (bounds.end < 0 || later.end != bounds.end + x.length.growth())
      throw Blocked{"ends at a share of the length of"};
    bounds.end = bounds.end >= frames ? INT64_MAX : bounds.end - frames;
  }
  if (bounds.end >= kOpenEnd) bounds.end = INT64_MAX;

  if (!walk.follows_length(1) && !(takes_tail && walk.follows_length(2))) return bounds;
  walk.require_alignment(input, "cuts where another tensor's length puts it", Alignment::Choice::by_length,
                         [&](int64_t length) {
                           const InputFacts other = walk.facts_at(input, length);
                           const int64_t size = other.inputs().shape(0)[x.axis].value();
                           const SliceBounds there = slice_bounds(other.inputs(), x.axis);
                           return from_start(there.start, size) == from_start(bounds.start, size) &&
                                  (!takes_tail || from_start(there.end, size) == from_start(bounds.end, size));
                         });
  return bounds;
}

}  // namespace

Flow regrouped(Walk& walk, const Flow& input, int64_t more, int64_t fewer) {
  const int64_t common = std::gcd(more, fewer);
  more /= common;
  fewer /= common;
  if (more == fewer) return input;
  walk.require_multiple(input.length, fewer);
  Timeline& b = walk.timeline();
  Flow x = b.padded(input);
  x = b.delayed(x, round_up(x.delay, fewer));
  x.delay = checked_multiply(x.delay / fewer, more);
  x.length = x.length.scaled(more, fewer);
  x.is_steady = x.is_steady && more == 1;
  return x;
}

Flow stream_reshape(Walk& walk, const Flow& x) {
  Timeline& b = walk.timeline();
  const Op& op = walk.node().op;
  const bool names_axes =
      !op.is<ops::Reshape>() && !op.is<ops::Flatten>() && (!op.is<ops::Squeeze>() || walk.has_input(1));
  if (names_axes) {
    const auto axis = op.carried_axis(walk.facts_at(x).inputs(), 0, x.axis);
    if (!axis) throw Blocked{"drops the time axis of", true};
    return x.with(walk.emit_on(op, x.value)[0], *axis);
  }

  if (walk.flow(1) != nullptr) throw Blocked{"takes sizes that change with time for"};
  auto [sizes, axis] = walk.has_fixed_length() ? reshaped_at_fixed_length(walk, x) : reshaped_at_any_length(walk, x);
  const Ints before = b.shape(x.value).sizes();
  if (!axis || size_before(sizes, *axis) != size_before(before, x.axis) || product(before) == 0) {
    throw Blocked{"flattens all of time in", true};
  }
  const Flow y = regrouped(walk, x, size_after(before, x.axis), size_after(sizes, *axis));
  sizes[*axis] = walk.frames_per_step(y.length);
  return y.with(ops::reshape(b, y.value, sizes), *axis);
}

Flow stream_blocks(Walk& walk, const Flow& x) {
  const Op& op = walk.node().op;
  const Flow y = op.is<ops::DepthToSpace>() ? regrouped(walk, x, op.as<ops::DepthToSpace>()->block, 1)
                                            : regrouped(walk, x, 1, op.as<ops::SpaceToDepth>()->block);
  return y.with(walk.emit_on(op, y.value)[0], y.axis);
}

Flow stream_expand(Walk& walk, const Flow& x) {
  Timeline& b = walk.timeline();
  if (walk.flow(1) != nullptr) throw Blocked{"takes sizes that change with time for"};
  Ints sizes = output_sizes(walk, walk.facts_at(x));
  const size_t axis = x.axis + sizes.size() - b.rank(x.value);
  const Ints longer = output_sizes(walk, longer_facts(walk, x.length.input()));
  for (size_t other = 0; other < sizes.size(); ++other) {
    if (other == axis || longer[other] == sizes[other]) continue;
    throw Blocked{.reason = std::string(kRelatesEveryFrame), .pairs = PairAxes{axis, other}};
  }
  sizes[axis] = b.frames(x);
  return x.with(b.emit(walk.node().op, {x.value, ops::integers(b, sizes)}), axis);
}

Flow stream_pad(Walk& walk, const Flow& input) {
  Timeline& b = walk.timeline();
  const ops::Pad& pad = *walk.node().op.as<ops::Pad>();
  const size_t first = input.axis;
  const size_t last = input.axis + b.rank(input.value);
  Ints pads = constant_list(walk.facts_at(input).inputs(), 1);
  const int64_t before = std::exchange(pads.at(first), 0);
  const int64_t after = std::exchange(pads.at(last), 0);
  const bool varies = walk.follows_length(1).has_value();
  const bool pads_others = std::any_of(pads.begin(), pads.end(), [](int64_t amount) { return amount != 0; });
  if (!varies && !pads_others && before == 0 && after == 0) return input;

  Flow x = b.padded(input);
  const ValueId fill = walk.fixed(2);
  if (pads_others) x.value = b.emit(pad, {x.value, ops::integers(b, pads), fill});
  if (!varies && before == 0 && after == 0) return x;

  Length length = x.length + before + after;
  if (varies) {
    length = walk.measure(x.length.input(), x.length.growth(), [&](const Inputs& in) {
      const Ints amounts = constant_list(in, 1);
      if (amounts[first] != before) throw Blocked{"pads the start by an amount that depends on the length of"};
      return in.shape(0)[first].value() + before + amounts[last];
    });
  }
  Padding padding{.mode = mode_along_time(pad.mode), .before = before};
  if (padding.mode != Padding::Mode::constant && (before < 0 || after < 0)) {
    // What is cropped is not there to be repeated.
    const int64_t skipped = std::max<int64_t>(0, -before);
    x = take_frames(walk, x, skipped, 1, x.length + (std::min<int64_t>(0, after) - skipped));
    padding.before += skipped;
  }
  if (padding.mode == Padding::Mode::constant && fill && !is_zeros(b.constant_value(fill))) {
    padding.fill = ops::reshape(b, fill, Ints{});
  }
  x.pad = {padding, length};
  x.is_steady = false;
  return x;
}

SliceBounds slice_bounds(const Inputs& slice, size_t axis) {
  const Ints axes = sliced_axes(slice);
  const auto index = static_cast<size_t>(std::find(axes.begin(), axes.end(), axis) - axes.begin());
  if (index == axes.size()) return {};
  return {constant_list(slice, 1).at(index), constant_list(slice, 2).at(index),
          slice.has(4) ? constant_list(slice, 4).at(index) : 1};
}

ValueId slice_other_axes(Walk& walk, ValueId x, size_t axis, size_t streamed_input, const Inputs& slice) {
  const InputFacts longer = longer_facts(walk, streamed_input);
  for (const int64_t other : sliced_axes(slice)) {
    if (static_cast<size_t>(other) == axis) continue;
    const auto [start, end, step] = slice_bounds(slice, static_cast<size_t>(other));
    const SliceBounds later = slice_bounds(longer.inputs(), static_cast<size_t>(other));
    if (later.start != start || later.end != end) throw Blocked{"cuts another axis by the length of"};
    x = ops::slice(walk.timeline(), x, other, start, end, step);
  }
  return x;
}

Flow stream_slice(Walk& walk, const Flow& input) {
  const InputFacts facts = walk.facts_at(input);
  const auto [start, end, step] = bounds_along_time(walk, input, facts.inputs());
  if (step < 0) throw Blocked{"reverses time in"};
  const Flow x =
      input.with(slice_other_axes(walk, input.value, input.axis, input.length.input(), facts.inputs()), input.axis);
  if (start == 0 && end == INT64_MAX && step == 1) return x;
  if (start < 0) {
    Timeline& b = walk.timeline();
    const int64_t window_end = end == INT64_MAX ? -start : end - start;
    const auto axis = static_cast<int64_t>(x.axis);
    return slide_over(walk, x, -start, Flow::Kind::so_far, [&, step = step](ValueId frames) {
      return ValueIds{ops::slice(b, frames, axis, 0, std::max<int64_t>(0, window_end), step)};
    })[0];
  }

  walk.require_multiple(x.length, step);
  Length stop = x.padded_length() + std::min<int64_t>(0, end);
  const auto other = end == INT64_MAX ? std::nullopt : walk.follows_length(2);
  if (other) {
    // As in x[..., :y.shape[-1]].
    const auto end_of = [&](const Inputs& in) {
      const int64_t frames = in.shape(0)[x.axis].value();
      const int64_t bound = slice_bounds(in, x.axis).end;
      return bound < 0 ? frames + bound : std::min(frames, bound);
    };
    stop = walk.measure(x.length.input(), x.length.growth(), end_of);
  }
  return take_frames(walk, x, start, step, (stop + (step - 1 - start)).scaled(1, step));
}

Flow stream_concat_along_time(Walk& walk, size_t input) {
  Timeline& b = walk.timeline();
  Flow x = b.padded(*walk.flow(input));
  ValueIds sides[2];
  bool all_zeros = true;
  for (size_t other = 0; other < walk.node().inputs.size(); ++other) {
    if (other == input) continue;
    if (walk.flow(other) != nullptr) throw Blocked{"puts another stream after the end of"};
    const ValueId part = walk.fixed(other);
    if (b.shape(part)[x.axis] == 0) continue;
    sides[other > input ? 1 : 0].push_back(part);
    all_zeros = all_zeros && is_zeros(b.constant_value(part));
  }
  Padding padding{.mode = all_zeros ? Padding::Mode::constant : Padding::Mode::data};
  const auto join_parts = [&](const ValueIds& parts, ValueId& joined) -> int64_t {
    if (parts.empty()) return 0;
    joined = ops::concat(b, parts, static_cast<int64_t>(x.axis));
    return b.shape(joined)[x.axis].value();
  };
  padding.before = join_parts(sides[0], padding.head);
  const int64_t after = join_parts(sides[1], padding.tail);
  x.pad = {padding, x.length + (padding.before + after)};
  x.is_steady = false;
  // Frames of data have a layout, so they cannot wait behind a Transpose as other padding can.
  return all_zeros ? x : b.padded(x);
}

}  // namespace brink::stream
