#include <algorithm>

#include "base/numbers.h"
#include "formats/ir/spellings.h"
#include "formats/ir/write/network_writer.h"
#include "ops/indexing/gather.h"
#include "ops/movement/slice.h"

// Operators that take positions. The first version of each layer has none that count from the end.
namespace brink::formats::ir {
namespace {

using namespace ops;

/// As one StridedSlice, if its axes and steps are constants. Going backwards from before the first element, that takes
/// nothing where Slice takes that element, so then the start must be known too.
std::optional<Wire> as_strided_slice(NodeWriter& n) {
  LayerList& w = n.w;
  if (!n.in.all_ranked() || !n.in.shape(1).is_static()) return std::nullopt;
  const int64_t count = n.in.shape(1).element_count().value();
  auto starts = n.in.integers(1), ends = n.in.integers(2);
  auto axes = n.has(3) ? n.in.integers(3) : first_integers(count);
  const auto steps = n.has(4) ? n.in.integers(4) : Ints(count, 1);
  if (!axes || !steps || (w.has_opset(8) && !(starts && ends))) return std::nullopt;
  for (int64_t i = 0; i < count; ++i) {
    (*axes)[i] = n.axis((*axes)[i]);
    if ((*steps)[i] > 0) continue;
    const auto size = n.in.shape(0)[(*axes)[i]].known();
    if (!starts || (!size && (*starts)[i] < -1)) return std::nullopt;
    if (size) (*starts)[i] = std::max((*starts)[i], -*size);
    if (size && ends && (*ends)[i] < -*size) (*ends)[i] = INT32_MIN;
  }
  return w.sliced_by(n[0], starts ? w.integers(*starts) : n.integers(1), ends ? w.integers(*ends) : n.integers(2),
                     *axes, *steps);
}

Wires write_slice(NodeWriter& n, const Slice&) {
  if (const auto strided = as_strided_slice(n)) return {*strided};
  Wires inputs{n[0], n.integers(1), n.integers(2)};
  inputs.push_back(n.has(4) ? n.integers(4) : n.w.integers(Ints(n.in.shape(1).element_count().value(), 1)));
  if (n.has(3)) inputs.push_back(n.integers(3));
  return {n.w.add("Slice", 8, inputs)};
}

Wire indices(NodeWriter& n) { return n.in.element(1) == ElementType::i32 ? n[1] : n.integers(1); }

/// The indices, counted from the front. They run along `axes` in turn. Nothing if that takes more layers, unless those
/// are `needed`.
std::optional<Wire> indices_from_front(NodeWriter& n, const Ints& axes, bool needed) {
  LayerList& w = n.w;
  const Wire given = indices(n);
  if (const Tensor known = w.value(given); known && !axes.empty()) {
    Ints positions = to_integers(known);
    for (size_t i = 0; i < positions.size() && n.in.shape(0).is_ranked(); ++i) {
      if (positions[i] < 0) positions[i] += n.in.shape(0)[n.axis(axes[i % axes.size()])].known().value_or(0);
    }
    if (positions.empty() || std::ranges::min(positions) >= 0)
      return positions == to_integers(known) ? given
                                             : w.constant(from_integers(known.type(), known.shape(), positions));
  }
  if (!needed) return std::nullopt;
  if (axes.empty()) return given;
  Wires sizes;
  for (const int64_t axis : axes) sizes.push_back(n.size(0, axis));
  const Wire period = w.convert(sizes.size() == 1 ? w.reshape(sizes[0], {}) : w.concat(sizes, 0), w.element(given));
  return w.select(w.combine("Less", given, w.scalar_like(given, 0), ElementType::boolean),
                  w.combine("Add", given, period), given);
}

/// For GatherND and ScatterND, whose last axis of indices lists a position on each axis from `first` on.
std::optional<Wire> tuples_from_front(NodeWriter& n, size_t first) {
  const auto length = n.in.all_ranked() ? n.in.shape(1).dims().back().known() : std::nullopt;
  if (!length && !n.w.target().is_old()) return std::nullopt;
  if (!length) throw Unsupported("OpenVINO {} needs the length of its indices", n.w.target().release);
  Ints axes = first_integers(*length);
  for (int64_t& axis : axes) axis += static_cast<int64_t>(first);
  return indices_from_front(n, axes, n.w.target().is_old());
}

Wires write_gather(NodeWriter& n, const Gather& op) {
  LayerList& w = n.w;
  n.require_32_bits(0);
  const int64_t axis = n.axis(op.axis);
  const auto from_front = indices_from_front(n, {axis}, !w.has_opset(8));
  if (from_front && op.batch_axes == 0) return {w.gather(n[0], *from_front, axis)};
  return {w.add("Gather", from_front ? 7 : 8, {n[0], from_front.value_or(indices(n)), w.integer(axis)},
                {{"batch_dims", op.batch_axes}})};
}

/// IR wants data no larger than the indices on the other axes, so what no index can reach is cut off.
Wires write_gather_elements(NodeWriter& n, const GatherElements& op) {
  LayerList& w = n.w;
  const int64_t axis = n.axis(op.axis);
  Ints longer;
  for (int64_t other = 0; n.in.all_ranked() && other < std::ssize(n.in.shape(0).dims()); ++other) {
    if (other != axis && n.in.shape(0)[other] != n.in.shape(1)[other]) longer.push_back(other);
  }
  const Wire x = w.sliced_by(n[0], w.integers(Ints(longer.size())), w.take(w.shape_of(n[1]), longer, 0), longer);
  const Wire positions = indices_from_front(n, {axis}, w.target().is_old()).value_or(indices(n));
  return {w.add("GatherElements", 6, {x, positions}, {{"axis", axis}})};
}

/// The first version merges the batch axes.
Wires write_gather_nd(NodeWriter& n, const GatherND& op) {
  const auto from_front = tuples_from_front(n, op.batch_axes);
  const bool merges = op.batch_axes > 1;
  const int opset = from_front && (!merges || !n.w.has_opset(8)) ? 5 : 8;
  const Wire y = n.w.add("GatherND", opset, {n[0], from_front.value_or(indices(n))}, {{"batch_dims", op.batch_axes}});
  return {opset == 5 && merges ? n.w.reshape(y, n.output().shape.sizes()) : y};
}

Wires write_scatter_elements(NodeWriter& n, const ScatterElements& op) {
  LayerList& w = n.w;
  const int64_t axis = n.axis(op.axis);
  if (const auto from_front = indices_from_front(n, {axis}, !w.has_opset(12));
      from_front && op.mode == ScatterMode::replace) {
    return {w.add("ScatterElementsUpdate", 3, {n[0], *from_front, n[2], w.integer(axis)})};
  }
  return {w.add("ScatterElementsUpdate", 12, {n[0], indices(n), n[2], w.integer(axis)},
                {{"reduction", *spelling_of(op.mode, kScatterModes)}, {"use_init_val", true}})};
}

Wires write_scatter_nd(NodeWriter& n, const ScatterND& op) {
  if (op.mode == ScatterMode::replace)
    return {n.w.add("ScatterNDUpdate", 4, {n[0], tuples_from_front(n, 0).value_or(indices(n)), n[2]})};
  return {
      n.w.add("ScatterNDUpdate", 15, {n[0], indices(n), n[2]}, {{"reduction", *spelling_of(op.mode, kScatterModes)}})};
}

}  // namespace

Wires write_indexing(NodeWriter& n) {
  return write_with(n, write_slice, write_gather, write_gather_elements, write_gather_nd, write_scatter_elements,
                    write_scatter_nd);
}

}  // namespace brink::formats::ir
