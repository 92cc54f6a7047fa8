// Overlap-add, the inverse of framing.cpp. Each window is cut into blocks of one hop, and a block of the result is the
// sum of one block from each of the last few windows.
//
// An inverse STFT then divides by the same sum of its squared window. With time open that is another overlap-add. At a
// fixed length it has been folded into a table, which must be taken apart again: its last frames belong to the end of
// the stream, wherever that is.
#include <algorithm>
#include <array>

#include "base/errors.h"
#include "base/numbers.h"
#include "graph/operators/build.h"
#include "ops/core/elements.h"
#include "ops/indexing/scatter.h"
#include "ops/movement/pad.h"
#include "transform/stream/rules.h"

namespace brink::stream {
namespace {

/// Element k of window w goes to offset + w * hop + k.
struct Overlap {
  int64_t offset = 0;
  int64_t span = 1;
  int64_t hop = 1;

  bool operator==(const Overlap&) const = default;
};

std::optional<Overlap> overlap_of(const std::optional<Tensor>& indices) {
  if (!indices || indices->rank() != 2 || indices->shape()[1] != 1 || indices->size() < 2) return std::nullopt;
  const Ints at = to_integers(*indices);
  const auto jump = std::ranges::adjacent_find(at, [](int64_t a, int64_t b) { return b != checked_add(a, 1); });
  Overlap overlap{at[0]};
  if (std::ranges::min(at) < 0) return std::nullopt;
  if (jump != at.end()) overlap = {at[0], jump - at.begin() + 1, jump[1] - at[0]};
  if (overlap.hop < 1 || std::ssize(at) % overlap.span != 0) return std::nullopt;
  for (int64_t i = 0; i < std::ssize(at); ++i) {
    if (at[i] - overlap.offset - i % overlap.span != checked_multiply(i / overlap.span, overlap.hop))
      return std::nullopt;
  }
  return overlap;
}

Ints with_leading(std::initializer_list<int64_t> leading, const Ints& sizes) {
  Ints all(leading);
  all.insert(all.end(), sizes.begin() + 1, sizes.end());
  return all;
}

/// The sums of the windows in `updates`, over `length` frames.
Flow summed_windows(Walk& walk, const Flow& updates, const Overlap& overlap, const Length& length) {
  Timeline& b = walk.timeline();
  const auto [offset, span, hop] = overlap;
  const Ints sizes = b.shape(updates.value).sizes();
  Flow windows = regrouped(walk, b.padded(updates), 1, span);
  const int64_t count = walk.frames_per_step(windows.length);
  const int64_t blocks = ceil_div(offset % hop + span, hop);
  Ints pads(2 * sizes.size() + 2);
  pads[1] = offset % hop;
  pads[sizes.size() + 2] = blocks * hop - span - offset % hop;
  windows.value = ops::reshape(b, windows.value, with_leading({count, span}, sizes));
  if (span != blocks * hop) windows.value = b.emit(ops::Pad{}, {windows.value, ops::integers(b, pads)});

  const Slide slide{
      .span = blocks, .padding = {.before = offset / hop + blocks - 1}, .length = (length + (hop - 1)).scaled(1, hop)};
  Flow sums = b.read(windows, slide).result;
  ValueId total;
  for (int64_t block = blocks - 1; block >= 0; --block) {
    const ValueId term = b.part(b.part(sums.value, 0, blocks - 1 - block, count), 1, block * hop, hop);
    total = total ? ops::add(b, total, term) : term;
  }
  sums.value = ops::reshape(b, total, with_leading({count * hop}, sizes));
  sums.delay = checked_multiply(sums.delay, hop);
  sums.length = length;
  return sums;
}

}  // namespace

std::optional<Flow> stream_overlap_add(Walk& walk) {
  const auto* scatter = walk.node().op.as<ops::ScatterND>();
  const Flow* updates = scatter != nullptr ? walk.flow(2) : nullptr;
  if (updates == nullptr || scatter->mode != ops::ScatterMode::add || updates->kind != Flow::Kind::frames ||
      updates->axis != 0) {
    return std::nullopt;
  }
  const size_t input = updates->length.input();
  const int64_t frames = walk.trial_length(input);
  const auto overlap = overlap_of(walk.value_at(1, input, frames));
  if (!overlap || overlap != overlap_of(walk.value_at(1, input, frames + 7 * walk.period(input)))) {
    throw Blocked{"adds up frames at positions that are no regular windows of"};
  }
  walk.require_multiple(updates->length, overlap->span);

  const Flow* onto = walk.flow(0);
  if (onto != nullptr ? onto->kind != Flow::Kind::frames || onto->axis != 0 : !walk.has_fixed_length()) {
    throw Blocked{"adds all of time into a tensor that does not follow it, from", true};
  }
  Length length = updates->padded_length().scaled(1, overlap->span).scaled(overlap->hop, 1);
  if (onto != nullptr) {
    walk.require_same_rate(length, onto->length);
    length = onto->padded_length();
  } else {
    length = length + (walk.facts_at(input, frames).inputs().shape(0)[0].value() - length(frames));
  }
  if (length.input() != input) throw Blocked{"adds to the frames of another input those of"};

  Timeline& b = walk.timeline();
  Flow sums = summed_windows(walk, *updates, *overlap, length);
  sums.hop = 0;
  Flow base = onto != nullptr ? b.padded(*onto) : stream_table(walk, walk.node().inputs[0], 0, sums);
  align(walk, std::array{&sums, &base});
  sums.value = ops::add(b, base.value, sums.value);
  sums.hop = overlap->hop;
  return sums;
}

std::optional<Flow> stream_envelope(Walk& walk, const Tensor& table, size_t axis, const Flow& sums) {
  Timeline& b = walk.timeline();
  const int64_t hop = sums.hop;
  const Length& length = sums.padded_length();
  const ops::Lines lines(table.shape(), axis);
  const std::vector<double> values = to_reals(table);
  const auto repeats = [&](int64_t frame) {
    for (int64_t line = 0; line < lines.count(); ++line) {
      if (values[lines.at(line, frame)] != values[lines.at(line, frame + hop)]) return false;
    }
    return true;
  };
  if (lines.length < 2 * hop || length.growth() % hop != 0) return std::nullopt;
  int64_t first = (lines.length - hop) / 2;
  int64_t end = first;
  while (first > 0 && repeats(first - 1)) --first;
  while (end + hop < lines.length && repeats(end)) ++end;
  if (end - first < hop) return std::nullopt;
  end += hop;

  const int64_t ends = lines.length - (end - first);
  b.rules().at_least.push_back({length, ends, b.subject() + " has a table for both ends baked in"});
  walk.require_alignment(length.input(), "has a table for the end baked in", Alignment::Choice::none,
                         [&](int64_t frames) { return (length(frames) - lines.length) % hop == 0; });
  const auto frames_from = [&](int64_t start, int64_t count, int64_t period) {
    Ints frames = first_integers(static_cast<size_t>(count));
    for (int64_t& frame : frames) frame = start + frame % period;
    return count == 0 ? ValueId{} : b.constant(ops::take_along(table, axis, frames));
  };
  Flow middle{.value = frames_from(first, walk.frames_per_step(length), hop), .axis = axis, .length = length + -ends};
  middle.pad = {{.mode = Padding::Mode::data,
                 .before = first,
                 .head = frames_from(0, first, lines.length),
                 .tail = frames_from(end, lines.length - end, lines.length)},
                length};
  return b.padded(middle);
}

}  // namespace brink::stream
