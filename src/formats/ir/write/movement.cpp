#include <algorithm>

#include "base/numbers.h"
#include "formats/ir/element_types.h"
#include "formats/ir/spellings.h"
#include "formats/ir/write/arithmetic.h"
#include "formats/ir/write/network_writer.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/non_zero.h"
#include "ops/indexing/range.h"
#include "ops/movement/concat.h"
#include "ops/movement/expand.h"
#include "ops/movement/reshape.h"
#include "ops/movement/shape_of.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"

// Operators that move elements, or take and give positions.
namespace brink::formats::ir {
namespace {

using namespace ops;

bool is_empty_list(const NodeSite& s, size_t input) { return s.in.shape(input) == Shape{0}; }

Wires write_identity(NodeSite& s, const Identity&) { return {s[0]}; }

Wires write_reshape(NodeSite& s, const Reshape& op) {
  return {s.w.add("Reshape", 1, {s[0], s.integers(1)}, {{"special_zero", op.zero_copies}})};
}

Wires write_flatten(NodeSite& s, const Flatten& op) {
  LayerList& w = s.w;
  if (op.axis == 1) return {w.add("Reshape", 1, {s[0], w.integers({0, -1})}, {{"special_zero", true}})};
  if (s.output().shape.is_static()) return {w.reshape(s[0], s.output().shape.sizes())};
  const auto count = [&](int64_t start, int64_t end) {
    const Wire sizes = w.slice(w.shape_of(s[0]), {start}, {end}, {0});
    return w.add("ReduceProd", 1, {sizes, w.integers({0})}, {{"keep_dims", true}});
  };
  const Wire sizes = w.concat({count(0, op.axis), count(op.axis, INT32_MAX)}, 0);
  return {w.add("Reshape", 1, {s[0], sizes}, {{"special_zero", false}})};
}

Wires write_squeeze(NodeSite& s, const Squeeze&) {
  if (!s.has(1)) return {s.w.add("Squeeze", 1, {s[0]})};
  return {is_empty_list(s, 1) ? s[0] : s.w.add("Squeeze", 1, {s[0], s.integers(1)})};
}

Wires write_unsqueeze(NodeSite& s, const Unsqueeze&) {
  LayerList& w = s.w;
  if (is_empty_list(s, 1)) return {s[0]};
  if (s.in.constant(1) != nullptr || !s.output().shape.is_ranked())
    return {w.add("Unsqueeze", 1, {s[0], s.integers(1)})};
  // OpenVINO does not find the rank from computed axes. Each old axis takes the next size, and each new one the 1.
  const Wire is_old = w.all_axes_but(s.integers(1), s.output().shape.rank());
  const Wire entries = w.combine("Multiply", w.add("CumSum", 3, {is_old, w.integer(0)}), is_old);
  const Wire sizes = w.gather(w.concat({w.integers({1}), w.shape_of(s[0])}, 0), entries, 0);
  return {w.add("Reshape", 1, {s[0], sizes}, {{"special_zero", false}})};
}

Wires write_transpose(NodeSite& s, const Transpose& op) { return {s.w.transpose(s[0], op.permutation)}; }
Wires write_shape(NodeSite& s, const ShapeOf&) { return {s.w.shape_of(s[0])}; }
Wires write_expand(NodeSite& s, const Expand&) {
  return {s.w.add("Broadcast", 3, {s[0], s.integers(1)}, {{"mode", "bidirectional"}})};
}

/// OpenVINO garbles an image that it repeats along three axes by computed amounts, so those go two at a time.
Wires write_tile(NodeSite& s, const Tile&) {
  LayerList& w = s.w;
  const size_t rank = s.in.shape(0).is_ranked() ? s.in.rank(0) : 0;
  const auto repeats = s.in.dims(1);
  const bool is_simple = repeats && repeats->size() <= 2 + static_cast<size_t>(std::ranges::count(*repeats, Dim(1)));
  if (rank < 4 || s.in.constant(1) != nullptr || is_simple) return {w.add("Tile", 1, {s[0], s.integers(1)})};
  Wire y = s[0];
  for (size_t first = 0; first < rank; first += 2) {
    Ints is_next(rank);
    for (size_t axis = first; axis < std::min(first + 2, rank); ++axis) is_next[axis] = 1;
    y = w.add("Tile", 1,
              {y, w.select(w.convert(w.integers(is_next), ElementType::boolean), s.integers(1), w.integer(1))});
  }
  return {y};
}

Wires write_concat(NodeSite& s, const Concat& op) {
  Wires parts;
  for (size_t i = 0; i < s.in.size(); ++i) parts.push_back(s[i]);
  return {s.w.concat(parts, op.axis.as_written())};
}

Wires write_split(NodeSite& s, const Split& op) {
  LayerList& w = s.w;
  const int64_t axis = op.axis.as_written();
  const auto count = static_cast<int64_t>(op.count);
  const ElementTypes types(op.count, s.in.element(0));
  if (s.has(1)) return w.add_all("VariadicSplit", 1, {s[0], w.integer(axis), s.integers(1)}, {}, types);
  if (s.output(0).shape == s.output(op.count - 1).shape)
    return w.add_all("Split", 1, {s[0], w.integer(axis)}, {{"num_splits", count}}, types);

  const Wire rounded_up = w.combine("Add", s.size(0, axis), w.integers({count - 1}));
  Wires lengths(op.count, w.add("Divide", 1, {rounded_up, w.integers({count})}, {{"m_pythondiv", false}}));
  lengths.back() = w.integers({-1});
  return w.add_all("VariadicSplit", 1, {s[0], w.integer(axis), w.concat(lengths, 0)}, {}, types);
}

Wires write_slice(NodeSite& s, const Slice&) {
  Wires inputs{s[0], s.integers(1), s.integers(2)};
  inputs.push_back(s.has(4) ? s.integers(4) : s.w.integers(Ints(s.in.shape(1).element_count().value(), 1)));
  if (s.has(3)) inputs.push_back(s.integers(3));
  return {s.w.add("Slice", 8, inputs)};
}

template <class BlockOp>
Wires write_blocks(NodeSite& s, const BlockOp& op) {
  return {
      s.w.add(BlockOp::kName, 1, {s[0]}, {{"block_size", op.block}, {"mode", *spelling_of(op.order, kBlockOrders)}})};
}

/// OpenVINO counts in f32 what Range counts in f64. A limit halfway between two elements leaves no doubt.
Wire limit_between_floats(LayerList& w, Wire start, Wire limit, Wire step) {
  const auto number = [&](double value) { return w.scalar_like(start, value); };
  const Wire distance = w.combine("Subtract", limit, start);
  const Wire nearest = w.add("Round", 5, {w.combine("Divide", distance, step)}, {{"mode", "half_to_even"}});
  // What the subtraction rounded away, by Knuth's two-sum.
  const Wire taken = w.combine("Subtract", distance, limit);
  const Wire lost = w.combine("Subtract", w.combine("Subtract", limit, w.combine("Subtract", distance, taken)),
                              w.combine("Add", start, taken));
  const Wire rest = w.combine("Add", exact_remainder(w, distance, nearest, step), lost);
  const Wire beyond = w.combine("Multiply", rest, w.add("Sign", 1, {step}));
  const Wire half = w.select(w.combine("Greater", beyond, number(0), ElementType::boolean), number(0.5), number(-0.5));
  const Wire steps = w.combine("Maximum", w.combine("Add", nearest, half), number(0));
  return w.combine("Add", start, w.combine("Multiply", steps, step));
}

/// Given a limit behind the start, OpenVINO's CPU device goes as far the other way.
Wire limit_ahead(NodeSite& s) {
  LayerList& w = s.w;
  const Wire start = s.scalar(0), limit = s.scalar(1), step = s.scalar(2);
  if (const auto known = s.in.integers(2)) {
    const bool rises = known->at(0) > 0;
    const auto low = s.in.dims(rises ? 0 : 1), high = s.in.dims(rises ? 1 : 0);
    if (low && high && provably_at_most(low->at(0), high->at(0))) return limit;
    return w.combine(rises ? "Maximum" : "Minimum", start, limit);
  }
  return w.select(w.combine("Greater", step, w.scalar_like(step, 0), ElementType::boolean),
                  w.combine("Maximum", start, limit), w.combine("Minimum", start, limit));
}

Wires write_range(NodeSite& s, const Range&) {
  const ElementType type = s.output().element;
  const auto operand = [&](size_t input) {
    return is_half(type) ? s.w.convert(s.scalar(input), ElementType::f32) : s.scalar(input);
  };
  const Wire start = operand(0), step = operand(2);
  const Wire limit = is_float(type) ? limit_between_floats(s.w, start, operand(1), step) : limit_ahead(s);
  const Wire y = s.w.add("Range", 4, {start, limit, step}, {{"output_type", type_text(s.w.element(start))}});
  return {s.w.convert(y, type)};
}

Wires write_non_zero(NodeSite& s, const NonZero&) {
  return {s.w.add("NonZero", 3, {s[0]}, {{"output_type", "i64"}}, ElementType::i64)};
}

Wire indices(NodeSite& s) { return s.in.element(1) == ElementType::i32 ? s[1] : s.integers(1); }

Wires write_gather(NodeSite& s, const Gather& op) {
  s.require_32_bits(0);
  return {s.w.add("Gather", 8, {s[0], indices(s), s.w.integer(op.axis.as_written())}, {{"batch_dims", op.batch_axes}})};
}

/// IR wants data no larger than the indices on the other axes, so what no index can reach is cut off.
Wires write_gather_elements(NodeSite& s, const GatherElements& op) {
  LayerList& w = s.w;
  Ints is_whole;
  for (size_t axis = 0; s.in.all_ranked() && axis < s.in.rank(0); ++axis)
    is_whole.push_back(axis == op.axis.in(s.in.rank(0)) || s.in.shape(0)[axis] == s.in.shape(1)[axis] ? 1 : 0);
  Wire x = s[0];
  if (const size_t rank = is_whole.size(); is_whole != Ints(rank, 1)) {
    // OpenVINO would remove a plain Slice from this place, and then refuse the shapes.
    x = w.add("StridedSlice", 1, {x, w.integers(Ints(rank, 0)), w.shape_of(s[1]), w.integers(Ints(rank, 1))},
              {{"begin_mask", Ints(rank, 1)},
               {"end_mask", is_whole},
               {"new_axis_mask", Ints(rank, 0)},
               {"shrink_axis_mask", Ints(rank, 0)},
               {"ellipsis_mask", Ints(rank, 0)}});
  }
  return {w.add("GatherElements", 6, {x, indices(s)}, {{"axis", op.axis.as_written()}})};
}

Wires write_gather_nd(NodeSite& s, const GatherND& op) {
  return {s.w.add("GatherND", 8, {s[0], indices(s)}, {{"batch_dims", op.batch_axes}})};
}

Wires write_scatter_elements(NodeSite& s, const ScatterElements& op) {
  return {s.w.add("ScatterElementsUpdate", 12, {s[0], indices(s), s[2], s.w.integer(op.axis.as_written())},
                  {{"reduction", *spelling_of(op.mode, kScatterModes)}, {"use_init_val", true}})};
}

Wires write_scatter_nd(NodeSite& s, const ScatterND& op) {
  if (op.mode == ScatterMode::replace) return {s.w.add("ScatterNDUpdate", 4, {s[0], indices(s), s[2]})};
  return {
      s.w.add("ScatterNDUpdate", 15, {s[0], indices(s), s[2]}, {{"reduction", *spelling_of(op.mode, kScatterModes)}})};
}

}  // namespace

Wires write_movement(NodeSite& site) {
  return write_with(site, write_identity, write_reshape, write_flatten, write_squeeze, write_unsqueeze, write_transpose,
                    write_shape, write_expand, write_tile, write_concat, write_split, write_slice,
                    &write_blocks<DepthToSpace>, &write_blocks<SpaceToDepth>, write_range, write_non_zero, write_gather,
                    write_gather_elements, write_gather_nd, write_scatter_elements, write_scatter_nd);
}

}  // namespace brink::formats::ir
