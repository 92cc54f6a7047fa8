// A Gather that cuts a signal into overlapping frames.
#include <algorithm>

#include "base/errors.h"
#include "base/numbers.h"
#include "graph/operators/build.h"
#include "ops/indexing/gather.h"
#include "transform/stream/rules.h"

namespace brink::stream {
namespace {

/// Indices that rise by one stride along `axis`.
struct Framing {
  size_t axis;
  /// The indices of the first window.
  Tensor first;
  int64_t stride;
  int64_t lowest;
  int64_t highest;
};

std::optional<Framing> framing_of(const Tensor& indices, size_t axis) {
  if (indices.size() == 0 || indices.shape()[axis] < 2) return std::nullopt;
  const auto progression = progression_of(indices, axis);
  if (!progression) return std::nullopt;
  const Ints first = to_integers(progression->first);
  const Ints strides = to_integers(progression->step);
  const auto [lowest, highest] = std::minmax_element(first.begin(), first.end());
  if (*lowest < 0 || strides[0] < 1 || std::count(strides.begin(), strides.end(), strides[0]) != std::ssize(strides)) {
    return std::nullopt;
  }
  return Framing{axis, progression->first, strides[0], *lowest, *highest};
}

/// Time runs along the axis of the indices that grows with the length, or at a fixed length along the longest.
std::optional<Framing> framing_along_time(Walk& walk, const Flow& x) {
  const size_t input = x.length.input();
  const int64_t frames = walk.trial_length(input);
  const auto indices = walk.value_at(1, input, 8 * frames);
  if (!indices || indices->rank() == 0) return std::nullopt;
  const Ints& sizes = indices->shape();
  auto time = std::max_element(sizes.begin(), sizes.end());
  if (!walk.has_fixed_length()) {
    time = std::mismatch(sizes.begin(), sizes.end(), walk.value_at(1, input, 4 * frames)->shape().begin()).first;
  }
  return time == sizes.end() ? std::nullopt : framing_of(*indices, static_cast<size_t>(time - sizes.begin()));
}

}  // namespace

std::optional<Flow> stream_framing(Walk& walk, const Flow& input) {
  Timeline& b = walk.timeline();
  const auto* gather = walk.node().op.as<ops::Gather>();
  if (gather == nullptr || gather->batch_axes != 0 || gather->axis.in(b.rank(input.value)) != input.axis) return {};
  const auto framing = framing_along_time(walk, input);
  if (!framing) return {};
  const int64_t stride = framing->stride;
  walk.require_multiple(input.length, stride);

  // The windows must go on for as long as they fit.
  const Length length = (input.padded_length() + (stride - 1 - framing->highest)).scaled(1, stride);
  const size_t streamed = length.input();
  const int64_t facts = walk.trial_length(streamed);
  const int64_t last = walk.has_fixed_length() ? facts : facts + length.period() - 1;
  for (const int64_t frames : {facts, (facts + last) / 2, last}) {
    if (walk.value_at(1, streamed, frames)->shape()[framing->axis] != length(frames)) return {};
  }

  Flow x = input;
  Padding padding = x.pad ? x.pad->padding : Padding{};
  padding.before -= framing->lowest;
  x.pad.reset();
  const Flow y = b.read(x, {framing->highest - framing->lowest + 1, stride, padding, length}).result;
  Ints sizes(framing->first.rank(), 1);
  sizes[framing->axis] = b.frames(x) / stride;
  Ints starts = first_integers(static_cast<size_t>(sizes[framing->axis]));
  for (int64_t& start : starts) start = start * stride - framing->lowest;
  const ValueId indices =
      ops::add(b, b.constant(framing->first), b.constant(from_integers(framing->first.type(), sizes, starts)));
  return y.with(b.emit(*gather, {y.value, indices}), x.axis + framing->axis);
}

}  // namespace brink::stream
