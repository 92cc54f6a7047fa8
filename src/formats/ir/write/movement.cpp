#include <algorithm>

#include "base/numbers.h"
#include "formats/ir/spellings.h"
#include "formats/ir/write/arithmetic.h"
#include "formats/ir/write/network_writer.h"
#include "ops/indexing/non_zero.h"
#include "ops/indexing/range.h"
#include "ops/movement/concat.h"
#include "ops/movement/expand.h"
#include "ops/movement/reshape.h"
#include "ops/movement/shape_of.h"
#include "ops/movement/split.h"
#include "ops/movement/tile.h"
#include "ops/movement/transpose.h"

// Operators that move elements, or give positions.
namespace brink::formats::ir {
namespace {

using namespace ops;

bool is_empty_list(const NodeWriter& n, size_t input) { return n.in.shape(input) == Shape{0}; }

Wires write_identity(NodeWriter& n, const Identity&) { return {n[0]}; }

Wires write_reshape(NodeWriter& n, const Reshape& op) {
  return {n.w.add("Reshape", 1, {n[0], n.integers(1)}, {{"special_zero", op.zero_copies}})};
}

Wires write_flatten(NodeWriter& n, const Flatten& op) {
  LayerList& w = n.w;
  if (op.axis == 1) return {w.add("Reshape", 1, {n[0], w.integers({0, -1})}, {{"special_zero", true}})};
  if (n.output().shape.is_static()) return {w.reshape(n[0], n.output().shape.sizes())};
  const auto count = [&](int64_t start, int64_t end) {
    const Wire sizes = w.slice(w.shape_of(n[0]), {start}, {end}, {0});
    return w.add("ReduceProd", 1, {sizes, w.integers({0})}, {{"keep_dims", true}});
  };
  const Wire sizes = w.concat({count(0, op.axis), count(op.axis, INT32_MAX)}, 0);
  return {w.add("Reshape", 1, {n[0], sizes}, {{"special_zero", false}})};
}

Wires write_squeeze(NodeWriter& n, const Squeeze&) {
  if (!n.has(1)) return {n.w.add("Squeeze", 1, {n[0]})};
  return {is_empty_list(n, 1) ? n[0] : n.w.add("Squeeze", 1, {n[0], n.integers(1)})};
}

Wires write_unsqueeze(NodeWriter& n, const Unsqueeze&) {
  LayerList& w = n.w;
  if (is_empty_list(n, 1)) return {n[0]};
  if (n.in.constant(1) != nullptr || !n.output().shape.is_ranked())
    return {w.add("Unsqueeze", 1, {n[0], n.integers(1)})};
  // OpenVINO does not find the rank from computed axes. Each old axis takes the next size, and each new one the 1.
  const Wire is_old = w.all_axes_but(n.integers(1), n.output().shape.rank());
  const Wire entries = w.combine("Multiply", w.add("CumSum", 3, {is_old, w.integer(0)}), is_old);
  const Wire sizes = w.gather(w.concat({w.integers({1}), w.shape_of(n[0])}, 0), entries, 0);
  return {w.add("Reshape", 1, {n[0], sizes}, {{"special_zero", false}})};
}

Wires write_transpose(NodeWriter& n, const Transpose& op) { return {n.w.transpose(n[0], op.permutation)}; }
Wires write_shape(NodeWriter& n, const ShapeOf&) { return {n.w.shape_of(n[0])}; }
Wires write_expand(NodeWriter& n, const Expand&) {
  return {n.w.add("Broadcast", 3, {n[0], n.integers(1)}, {{"mode", "bidirectional"}})};
}

/// OpenVINO garbles an image that it repeats along three axes by computed amounts, so those go two at a time.
Wires write_tile(NodeWriter& n, const Tile&) {
  LayerList& w = n.w;
  const size_t rank = n.in.shape(0).is_ranked() ? n.in.rank(0) : 0;
  const auto repeats = n.in.dims(1);
  const bool is_simple = repeats && repeats->size() <= 2 + static_cast<size_t>(std::ranges::count(*repeats, Dim(1)));
  if (rank < 4 || n.in.constant(1) != nullptr || is_simple) return {w.add("Tile", 1, {n[0], n.integers(1)})};
  Wire y = n[0];
  for (size_t first = 0; first < rank; first += 2) {
    Ints is_next(rank);
    for (size_t axis = first; axis < std::min(first + 2, rank); ++axis) is_next[axis] = 1;
    y = w.add("Tile", 1,
              {y, w.select(w.convert(w.integers(is_next), ElementType::boolean), n.integers(1), w.integer(1))});
  }
  return {y};
}

Wires write_concat(NodeWriter& n, const Concat& op) {
  Wires parts;
  for (size_t i = 0; i < n.in.size(); ++i) parts.push_back(n[i]);
  return {n.w.concat(parts, op.axis.as_written())};
}

Wires write_split(NodeWriter& n, const Split& op) {
  LayerList& w = n.w;
  const int64_t axis = op.axis.as_written();
  const auto count = static_cast<int64_t>(op.count);
  const ElementTypes types(op.count, n.in.element(0));
  if (n.has(1)) return w.add_all("VariadicSplit", 1, {n[0], w.integer(axis), n.integers(1)}, {}, types);
  if (n.output(0).shape == n.output(op.count - 1).shape)
    return w.add_all("Split", 1, {n[0], w.integer(axis)}, {{"num_splits", count}}, types);

  const Wire rounded_up = w.combine("Add", n.size(0, axis), w.integers({count - 1}));
  Wires lengths(op.count, w.add("Divide", 1, {rounded_up, w.integers({count})}, {{"m_pythondiv", false}}));
  lengths.back() = w.integers({-1});
  return w.add_all("VariadicSplit", 1, {n[0], w.integer(axis), w.concat(lengths, 0)}, {}, types);
}

template <class BlockOp>
Wires write_blocks(NodeWriter& n, const BlockOp& op) {
  return {
      n.w.add(BlockOp::kName, 1, {n[0]}, {{"block_size", op.block}, {"mode", *spelling_of(op.order, kBlockOrders)}})};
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
Wire limit_ahead(NodeWriter& n) {
  LayerList& w = n.w;
  const Wire start = n.scalar(0), limit = n.scalar(1), step = n.scalar(2);
  if (const auto known = n.in.integers(2)) {
    const bool rises = known->at(0) > 0;
    const auto low = n.in.dims(rises ? 0 : 1), high = n.in.dims(rises ? 1 : 0);
    if (low && high && provably_at_most(low->at(0), high->at(0))) return limit;
    return w.combine(rises ? "Maximum" : "Minimum", start, limit);
  }
  return w.select(w.combine("Greater", step, w.scalar_like(step, 0), ElementType::boolean),
                  w.combine("Maximum", start, limit), w.combine("Minimum", start, limit));
}

Wires write_range(NodeWriter& n, const Range&) {
  const ElementType type = n.output().element;
  const auto operand = [&](size_t input) {
    return is_half(type) ? n.w.convert(n.scalar(input), ElementType::f32) : n.scalar(input);
  };
  const Wire start = operand(0), step = operand(2);
  const Wire limit = is_float(type) ? limit_between_floats(n.w, start, operand(1), step) : limit_ahead(n);
  return {n.w.convert(n.w.range(start, limit, step), type)};
}

Wires write_non_zero(NodeWriter& n, const NonZero&) {
  return {n.w.add("NonZero", 3, {n[0]}, {{"output_type", "i64"}}, ElementType::i64)};
}

}  // namespace

Wires write_movement(NodeWriter& n) {
  return write_with(n, write_identity, write_reshape, write_flatten, write_squeeze, write_unsqueeze, write_transpose,
                    write_shape, write_expand, write_tile, write_concat, write_split, &write_blocks<DepthToSpace>,
                    &write_blocks<SpaceToDepth>, write_range, write_non_zero);
}

}  // namespace brink::formats::ir
