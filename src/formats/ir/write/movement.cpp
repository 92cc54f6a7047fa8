#include <algorithm>

#include "formats/ir/element_types.h"
#include "formats/ir/spellings.h"
#include "formats/ir/write/network_writer.h"
#include "ops/concat.h"
#include "ops/expand.h"
#include "ops/gather.h"
#include "ops/non_zero.h"
#include "ops/range.h"
#include "ops/reshape.h"
#include "ops/shape_of.h"
#include "ops/slice.h"
#include "ops/transpose.h"

// Operators that move elements, or take and give positions.
namespace brink::formats::ir {
namespace {

using namespace ops;

bool is_empty_list(const NodeSite& s, size_t input) { return s.in.shape(input) == Shape{0}; }

Wire sliced(LayerList& w, Wire list, int64_t start, int64_t end) {
  return w.add("Slice", 8, {list, w.integers({start}), w.integers({end}), w.integers({1})});
}

Wires write_identity(NodeSite& s, const Identity&) { return {s[0]}; }

Wires write_reshape(NodeSite& s, const Reshape& op) {
  return {s.w.add("Reshape", 1, {s[0], s.integers(1)}, {{"special_zero", op.zero_copies}})};
}

Wires write_flatten(NodeSite& s, const Flatten& op) {
  LayerList& w = s.w;
  if (op.axis == 1) return {w.add("Reshape", 1, {s[0], w.integers({0, -1})}, {{"special_zero", true}})};
  if (s.output().shape.is_static()) return {w.reshape(s[0], s.output().shape.sizes())};
  const Wire rows =
      w.add("ReduceProd", 1, {sliced(w, w.shape_of(s[0]), 0, op.axis), w.integers({0})}, {{"keep_dims", true}});
  return {w.add("Reshape", 1, {s[0], w.concat({rows, w.integers({-1})}, 0)}, {{"special_zero", false}})};
}

Wires write_squeeze(NodeSite& s, const Squeeze&) {
  if (!s.has(1)) return {s.w.add("Squeeze", 1, {s[0]})};
  return {is_empty_list(s, 1) ? s[0] : s.w.add("Squeeze", 1, {s[0], s.integers(1)})};
}

Wires write_unsqueeze(NodeSite& s, const Unsqueeze&) {
  return {is_empty_list(s, 1) ? s[0] : s.w.add("Unsqueeze", 1, {s[0], s.integers(1)})};
}

Wires write_transpose(NodeSite& s, const Transpose& op) { return {s.w.transpose(s[0], op.permutation)}; }
Wires write_shape(NodeSite& s, const ShapeOf&) { return {s.w.shape_of(s[0])}; }
Wires write_expand(NodeSite& s, const Expand&) {
  return {s.w.add("Broadcast", 3, {s[0], s.integers(1)}, {{"mode", "bidirectional"}})};
}
Wires write_tile(NodeSite& s, const Tile&) { return {s.w.add("Tile", 1, {s[0], s.integers(1)})}; }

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

Wire wrapped_positions(NodeSite& s, size_t axis, int64_t before, int64_t after) {
  LayerList& w = s.w;
  const Wire size = w.reshape(s.size(0, static_cast<int64_t>(axis)), {});
  const Wire end = w.combine("Add", size, w.integer(after));
  const Wire unwrapped = w.add("Range", 4, {w.integer(-before), end, w.integer(1)}, {{"output_type", "i64"}});
  return w.combine("FloorMod", unwrapped, size);
}

/// IR has no padding that wraps around, but its positions can be gathered.
Wire wrapped(NodeSite& s) {
  const auto pads = s.in.integers(1);
  if (!pads) throw Unsupported("IR has no wrapping pad, and its amounts are not constant");
  Wire y = s[0];
  for (size_t axis = 0, rank = s.in.rank(0); axis < rank; ++axis) {
    const int64_t before = (*pads)[axis], after = (*pads)[rank + axis];
    if (before == 0 && after == 0) continue;
    const auto size = s.in.shape(0)[axis].known();
    if (size == 0 || before < 0 || after < 0) throw Unsupported("IR has no wrapping pad that crops or wraps nothing");
    if (!size) {
      y = s.w.add("Gather", 8, {y, wrapped_positions(s, axis, before, after), s.w.integer(static_cast<int64_t>(axis))},
                  {{"batch_dims", 0}});
      continue;
    }
    Ints positions = first_integers(before + *size + after);
    for (int64_t& position : positions) position -= before + floor_div(position - before, *size) * *size;
    y = s.w.take(y, positions, static_cast<int64_t>(axis));
  }
  return y;
}

Wires write_pad(NodeSite& s, const Pad& op) {
  LayerList& w = s.w;
  const auto mode = spelling_of(op.mode, kPadModes);
  if (!mode) return {wrapped(s)};
  const auto pads = s.in.integers(1);
  Wires inputs{s[0]};
  if (pads) {
    const auto middle = pads->begin() + std::ssize(*pads) / 2;
    inputs.insert(inputs.end(), {w.integers({pads->begin(), middle}), w.integers({middle, pads->end()})});
  } else {
    const Wires halves =
        w.add_all("Split", 1, {s.integers(1), w.integer(0)}, {{"num_splits", 2}}, ElementTypes(2, ElementType::i64));
    inputs.insert(inputs.end(), halves.begin(), halves.end());
  }
  if (op.mode == Pad::Mode::constant) inputs.push_back(s.has(2) ? s.scalar(2) : w.scalar_like(s[0], 0));
  const bool may_crop = !pads || std::any_of(pads->begin(), pads->end(), [](int64_t pad) { return pad < 0; });
  return {w.add("Pad", may_crop ? 12 : 1, inputs, {{"pad_mode", *mode}})};
}

template <class BlockOp>
Wires write_blocks(NodeSite& s, const BlockOp& op) {
  return {
      s.w.add(BlockOp::kName, 1, {s[0]}, {{"block_size", op.block}, {"mode", *spelling_of(op.order, kBlockOrders)}})};
}

Wires write_range(NodeSite& s, const Range&) {
  return {
      s.w.add("Range", 4, {s.scalar(0), s.scalar(1), s.scalar(2)}, {{"output_type", type_text(s.output().element)}})};
}

Wires write_non_zero(NodeSite& s, const NonZero&) {
  return {s.w.add("NonZero", 3, {s[0]}, {{"output_type", "i64"}}, ElementType::i64)};
}

Wire indices(NodeSite& s) { return s.in.element(1) == ElementType::i32 ? s[1] : s.integers(1); }

Wires write_gather(NodeSite& s, const Gather& op) {
  return {s.w.add("Gather", 8, {s[0], indices(s), s.w.integer(op.axis.as_written())}, {{"batch_dims", op.batch_axes}})};
}

Wires write_gather_elements(NodeSite& s, const GatherElements& op) {
  return {s.w.add("GatherElements", 6, {s[0], indices(s)}, {{"axis", op.axis.as_written()}})};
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
                    write_shape, write_expand, write_tile, write_concat, write_split, write_slice, write_pad,
                    &write_blocks<DepthToSpace>, &write_blocks<SpaceToDepth>, write_range, write_non_zero, write_gather,
                    write_gather_elements, write_gather_nd, write_scatter_elements, write_scatter_nd);
}

}  // namespace brink::formats::ir
