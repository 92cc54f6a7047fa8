// Tensors that have a time axis but come from no streamed input: positions, masks, a repeated embedding. Each becomes
// the cheapest flow that gives the same frames: one frame repeated, a counter, or a lookup in the table, which then
// bounds the stream's length.
#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/numbers.h"
#include "graph/operators/build.h"
#include "ops/indexing/range.h"
#include "ops/movement/expand.h"
#include "ops/movement/slice.h"
#include "ops/movement/tile.h"
#include "transform/stream/rules.h"

namespace brink::stream {
namespace {

Flow steady(Walk& walk, ValueId frame, size_t axis, const Length& length) {
  Timeline& b = walk.timeline();
  Ints sizes = b.shape(frame).sizes();
  sizes[axis] = walk.frames_per_step(length);
  const ValueId value = sizes[axis] == 1 ? frame : b.emit(ops::Expand{}, {frame, ops::integers(b, sizes)});
  return {.value = value, .axis = axis, .length = length, .is_steady = true};
}

/// first + position * step, without end.
Flow counting(Walk& walk, ValueId first, ValueId step, size_t axis, const Length& length) {
  Timeline& b = walk.timeline();
  Ints sizes(std::max<size_t>(b.rank(first), 1), 1);
  sizes[axis] = walk.frames_per_step(length);
  const ValueId positions = ops::reshape(b, b.slot_numbers(sizes[axis], b.element(first)), sizes);
  return {.value = ops::add(b, ops::mul(b, positions, step), first), .axis = axis, .length = length};
}

/// Reads a table frame by frame. The stream can be no longer than it.
Flow looked_up(Walk& walk, ValueId table, size_t axis, const Length& length) {
  Timeline& b = walk.timeline();
  const int64_t rows = b.shape(table)[axis].value();
  b.rules().at_most.push_back({length, rows, b.subject() + " reads a table of positions"});
  const ValueId indices = b.slot_numbers_up_to(walk.frames_per_step(length), rows - 1);
  return {.value = ops::gather(b, table, indices, static_cast<int64_t>(axis)), .axis = axis, .length = length};
}

/// Whether the frames are all the same because of how the value is made, as with a speaker's embedding.
bool is_repeated(const Graph& graph, ValueId value, size_t axis) {
  for (;;) {
    const Node* node = graph.producer(value);
    if (node == nullptr) return false;
    const Inputs in = graph.facts(node->inputs);
    if (node->op.is<ops::Expand>() || node->op.is<ops::Tile>()) {
      const size_t added = graph.shape(value).rank() - in.rank(0);
      if (axis < added || in.shape(0)[axis - added] == 1) return true;
    }
    std::vector<std::pair<ValueId, size_t>> sources;
    for (size_t input = 0; input < in.size(); ++input) {
      for (size_t from = 0; in.has(input) && from < in.rank(input); ++from) {
        if (in.shape(input)[from] != 1 && node->op.carried_axis(in, input, from) == axis) {
          sources.emplace_back(node->inputs[input], from);
        }
      }
    }
    if (sources.size() != 1) return false;
    std::tie(value, axis) = sources[0];
  }
}

/// The sole axis along which `sizes` grows with the length, and the length that it has there.
std::optional<std::pair<size_t, Length>> growing_axis(Walk& walk, size_t streamed_input,
                                                      const std::function<Ints(const Inputs&)>& sizes) {
  const int64_t frames = walk.trial_length(streamed_input);
  const Ints first = sizes(walk.facts_at(streamed_input, frames).inputs());
  const Ints later = sizes(walk.facts_at(streamed_input, frames + walk.period(streamed_input)).inputs());
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < first.size(); ++axis) {
    if (later.at(axis) != first[axis]) axes.push_back(axis);
  }
  if (axes.empty()) return std::nullopt;
  if (axes.size() > 1) throw Blocked{"makes a tensor with two time axes:"};
  const size_t axis = axes[0];
  if (later[axis] < first[axis]) throw Blocked{"needs the length of the whole sequence for"};
  return std::pair(
      axis, walk.measure(streamed_input, later[axis] - first[axis], [&](const Inputs& in) { return sizes(in)[axis]; }));
}

/// As in table[:length].
std::optional<Flow> stream_table_slice(Walk& walk, size_t streamed_input) {
  const auto grown = growing_axis(walk, streamed_input, [](const Inputs& in) {
    Ints counts;
    for (size_t axis = 0; axis < in.rank(0); ++axis) {
      const SliceBounds bounds = slice_bounds(in, axis);
      counts.push_back(bounds.end == INT64_MAX || bounds.start < 0 ? 0 : bounds.end - bounds.start);
    }
    return counts;
  });
  if (!grown) return std::nullopt;
  const auto& [axis, length] = *grown;
  const InputFacts facts = walk.facts_at(streamed_input, walk.trial_length(streamed_input));
  const SliceBounds bounds = slice_bounds(facts.inputs(), axis);
  if (bounds.step != 1 || walk.follows_length(1)) throw Blocked{"needs the length of the whole sequence for"};
  const ValueId table = slice_other_axes(walk, walk.fixed(0), axis, streamed_input, facts.inputs());
  return looked_up(walk, ops::slice(walk.timeline(), table, static_cast<int64_t>(axis), bounds.start, INT64_MAX), axis,
                   length);
}

}  // namespace

std::optional<Progression> progression_of(const Tensor& table, size_t axis) {
  Ints sizes = table.shape();
  const int64_t frames = std::exchange(sizes[axis], 1);
  const int64_t inner = product(std::span(sizes).subspan(axis + 1));
  const std::vector<double> values = to_reals(table);
  std::vector<double> firsts;
  std::vector<double> steps;
  for (int64_t line = 0; line < product(sizes); ++line) {
    const auto at = [&](int64_t frame) { return values[(line / inner * frames + frame) * inner + line % inner]; };
    firsts.push_back(at(0));
    steps.push_back(at(1) == at(0) ? 0 : at(1) - at(0));
    for (int64_t frame = 1; frame < frames; ++frame) {
      if (at(frame) != at(0) + static_cast<double>(frame) * steps.back()) return std::nullopt;
    }
  }
  const bool is_constant = std::all_of(steps.begin(), steps.end(), [](double step) { return step == 0; });
  // Any two frames are a progression.
  if (!is_constant && (frames < 3 || table.type() == ElementType::boolean)) return std::nullopt;
  return Progression{from_reals(table.type(), sizes, firsts), from_reals(table.type(), sizes, steps), is_constant};
}

std::optional<Flow> stream_generator(Walk& walk) {
  Timeline& b = walk.timeline();
  const Op& op = walk.node().op;
  const bool repeats = op.is<ops::Expand>() || op.is<ops::Tile>();
  if (!repeats && !op.is<ops::Range>() && !op.is<ops::Slice>()) return std::nullopt;
  const auto streamed_input = walk.follows_length(op.is<ops::Slice>() ? 2 : 1);
  if (!streamed_input) return std::nullopt;
  if (op.is<ops::Slice>()) return stream_table_slice(walk, *streamed_input);

  const auto sizes_of = [&](const Inputs& in) { return op.infer(in).at(0).type.shape.sizes(); };
  const auto grown = growing_axis(walk, *streamed_input, sizes_of);
  if (!grown) return std::nullopt;
  const auto& [axis, length] = *grown;
  if (!repeats) return counting(walk, walk.fixed(0), walk.fixed(2), axis, length);

  const InputFacts facts = walk.facts_at(*streamed_input, walk.trial_length(*streamed_input));
  const ValueId x = walk.fixed(0);
  Ints counts = facts.inputs().integers(1).value();
  const size_t rank = std::max(counts.size(), b.rank(x));
  if (op.is<ops::Tile>() && b.shape(x)[axis] != 1) throw Blocked{"repeats several frames along time in"};
  counts.at(axis + counts.size() - rank) = 1;
  return steady(walk, b.emit(op, {x, ops::integers(b, counts)}), axis, length);
}

Flow stream_table(Walk& walk, ValueId value, size_t axis, const Flow& partner) {
  Timeline& b = walk.timeline();
  const Length& length = partner.padded_length();
  const ValueId table = walk.fixed_value(value);
  if (b.shape(table)[axis] == 1 || is_repeated(b.graph(), table, axis)) {
    return steady(walk, b.part(table, axis, 0, 1), axis, length);
  }
  const Tensor* constant = b.constant_value(table);
  if (constant == nullptr) {
    throw Blocked{format("joins the frames of {}, which does not stream, to those of", describe(b.graph(), table)),
                  false, walk.suggest_axes(value)};
  }
  const auto progression = progression_of(*constant, axis);
  if (!progression && partner.hop != 0) {
    if (const auto envelope = stream_envelope(walk, *constant, axis, partner)) return *envelope;
    walk.require_exported_length(length.input(), "has a table baked in, whose end may be that of the sequence");
  }
  if (!progression) return looked_up(walk, table, axis, length);
  const ValueId first = b.constant(progression->first);
  if (progression->is_constant) return steady(walk, first, axis, length);
  return counting(walk, first, b.constant(progression->step), axis, length);
}

}  // namespace brink::stream
