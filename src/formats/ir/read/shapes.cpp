#include <algorithm>

#include "formats/common/composite/ranges.h"
#include "formats/common/composite/space_to_batch.h"
#include "formats/common/composite/strided_slice.h"
#include "formats/ir/read/node_reader.h"
#include "formats/ir/spellings.h"
#include "ops/indexing/range.h"
#include "ops/movement/concat.h"
#include "ops/movement/expand.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"

// Layers that move elements without looking at them.
namespace brink::formats::ir {
namespace {

using namespace ops;

ValueId reshape_layer(Site& s) { return s.b.emit(Reshape{s.data.flag("special_zero")}, {s[0], s.list(1)}); }

ValueId squeeze_layer(Site& s) {
  Builder& b = s.b;
  if (!s.has(1) || known_length(b, s[1], "axes") == 0) return b.emit(Squeeze{}, {s[0]});
  if (b.constant_value(s[1]) == nullptr || !b.shape(s[0]).is_ranked()) return b.emit(Squeeze{}, {s[0], s.list(1)});
  if (b.rank(s[0]) == 0) return s[0];
  // As in PyTorch, an axis of another size stays.
  Ints axes = s.axes(1);
  erase_if(axes, [&](int64_t axis) { return provably_different(b.shape(s[0])[axis], 1); });
  return squeeze(b, s[0], axes);
}

ValueId transpose_layer(Site& s) {
  Ints order = known_integers(s.b, s[1], "order");
  if (order.empty()) {
    order = first_integers(s.b.rank(s[0]));
    std::reverse(order.begin(), order.end());
  }
  for (int64_t& axis : order) axis = static_cast<int64_t>(Axis(axis).in(order.size()));
  return transpose(s.b, s[0], order);
}

ValueId broadcast_layer(Site& s) {
  ValueId x = s[0];
  const std::string mode = s.data.word("mode", "numpy");
  if (mode == "explicit" || mode == "none") {
    const Ints kept = known_integers(s.b, s[2], "axes");
    Ints added = first_integers(known_length(s.b, s[1], "shape"));
    erase_if(added, [&](int64_t axis) { return std::find(kept.begin(), kept.end(), axis) != kept.end(); });
    x = unsqueeze(s.b, x, added);
  } else if (mode != "numpy" && mode != "bidirectional") {
    s.data.refuse("mode");
  }
  return s.b.emit(Expand{}, {x, s.list(1)});
}

/// Whether a list is made of sizes and constants, none of them negative.
bool is_never_negative(const Builder& b, ValueId list) {
  const auto dims = b.fact(list).dims();
  return dims && std::all_of(dims->begin(), dims->end(), [](const Dim& dim) { return provably_at_most(0, dim); });
}

/// The shorter of the shape and the repeats gets leading ones. A negative count is none.
ValueId tile(Site& s) {
  Builder& b = s.b;
  ValueId repeats = s.list(1);
  if (!is_never_negative(b, repeats)) repeats = unary(b, Unary::Function::relu, repeats);
  if (!b.shape(s[0]).is_ranked()) return b.emit(Tile{}, {s[0], repeats});
  const int64_t extra = known_length(b, s[1], "repeats") - static_cast<int64_t>(b.rank(s[0]));
  if (extra >= 0) return b.emit(Tile{}, {unsqueeze(b, s[0], first_integers(extra)), repeats});
  return b.emit(Tile{}, {s[0], joined_lists(b, {integers(b, Ints(-extra, 1)), repeats})});
}

ValueIds split_layer(Site& s) {
  const int64_t count = s.data.integer("num_splits");
  if (count != std::ssize(s.layer.outputs))
    throw InvalidModel("it makes {} parts, but has {} outputs", count, s.layer.outputs.size());
  return s.b.emit_all(Split{known_integer(s.b, s[1], "axis"), s.layer.outputs.size()}, {s[0]});
}

ValueIds variadic_split(Site& s) {
  Builder& b = s.b;
  const int64_t axis = known_integer(b, s[1], "axis");
  ValueId lengths = s.list(2);
  const auto known = b.fact(lengths).dims();
  if (!known || std::find(known->begin(), known->end(), -1) != known->end()) {
    // The length -1 takes the rest. The sum counts it as -1, so adding the shortfall to it gives just that.
    const ValueId shortfall = sub(b, size_of_axis(b, s[0], axis), reduce(b, Reduce::Function::sum, lengths, {0}, true));
    ValueId is_rest;
    if (known) {
      Ints flags;
      for (const Dim& length : *known) flags.push_back(length == -1 ? 1 : 0);
      is_rest = integers(b, flags);
    } else {
      is_rest = cast(b, binary(b, Binary::Function::equal, lengths, integers(b, {-1})), ElementType::i64);
    }
    lengths = add(b, lengths, mul(b, is_rest, shortfall));
  }
  return b.emit_all(Split{axis, s.layer.outputs.size()}, {s[0], lengths});
}

ValueId slice_layer(Site& s) {
  return s.b.emit(Slice{}, {s[0], s.list(1), s.list(2), s.has(4) ? s.list(4) : ValueId{}, s.list(3)});
}

ValueId strided_slice_layer(Site& s) {
  const auto mask = [&](std::string_view name) {
    const Ints flags = s.data.integers(name);
    std::uint64_t bits = 0;
    for (size_t i = 0; i < std::min<size_t>(flags.size(), 64); ++i) bits |= std::uint64_t{flags[i] != 0} << i;
    return bits;
  };
  return strided_slice(
      s.b, s[0], s[1], s[2], s.has(3) ? s[3] : ValueId{},
      {mask("begin_mask"), mask("end_mask"), mask("ellipsis_mask"), mask("new_axis_mask"), mask("shrink_axis_mask")});
}

ValueId pad(Site& s) {
  const Pad op{s.data.choice("pad_mode", kPadModes)};
  Builder& b = s.b;
  const ValueId pads = joined_lists(b, {s.list(1), s.list(2)});
  if (op.mode == Pad::Mode::constant) return b.emit(op, {s[0], pads, s.has(3) ? s[3] : ValueId{}});
  if (s.opset < 12 || is_never_negative(b, pads)) return b.emit(op, {s[0], pads});
  // IR crops last, so what it removes can still be mirrored.
  const ValueId added = unary(b, Unary::Function::relu, pads);
  return b.emit(Pad{}, {b.emit(op, {s[0], added}), sub(b, pads, added)});
}

ValueId reverse(Site& s) {
  const Ints given = known_integers(s.b, s[1], "axes");
  const bool is_mask = s.data.word("mode") == "mask";
  ValueId x = s[0];
  for (int64_t i = 0; i < std::ssize(given); ++i) {
    if (!is_mask || given[i] != 0) x = slice(s.b, x, is_mask ? i : given[i], -1, INT64_MIN, -1);
  }
  return x;
}

ValueId roll(Site& s) {
  Builder& b = s.b;
  const Ints axes = known_integers(b, s[2], "axes");
  const bool one_shift = known_length(b, s[1], "shifts") == 1;
  ValueId x = s[0];
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const ValueId size = size_of_axis(b, x, axes[i]);
    const ValueId period = binary(b, Binary::Function::max, size, integers(b, {1}));
    const ValueId cut =
        sub(b, size, binary(b, Binary::Function::mod, list_element(b, s[1], one_shift ? 0 : i), period));
    const ValueId axis = integers(b, {axes[i]});
    x = concat(b, {b.emit(Slice{}, {x, cut, size, axis}), b.emit(Slice{}, {x, integers(b, {0}), cut, axis})}, axes[i]);
  }
  return x;
}

/// OpenVINO has two ranges of floats. One of constants is folded as the specification says: it is counted in f64, after
/// any conversion to integers. The CPU device counts and adds in f32, and only then rounds to integers.
ValueId range(Site& s) {
  Builder& b = s.b;
  const ElementType type = s.data.has("output_type") ? s.element("output_type") : b.element(s[0]);
  const auto operands_as = [&](ElementType to) {
    return ValueIds{as_scalar(b, cast(b, s[0], to)), as_scalar(b, cast(b, s[1], to)), as_scalar(b, cast(b, s[2], to))};
  };
  const auto is_constant = [&](ValueId x) { return b.constant_value(x) != nullptr; };
  const bool is_folded = std::all_of(s.inputs.begin(), s.inputs.end(), is_constant);
  if (std::none_of(s.inputs.begin(), s.inputs.end(), [&](ValueId x) { return is_float(b.element(x)); }))
    return cast(b, b.emit(Range{}, operands_as(is_float(type) ? ElementType::i64 : type)), type);
  if (is_folded && !is_float(type)) return b.emit(Range{}, operands_as(type));
  const ValueIds reals = operands_as(is_float(type) ? type : ElementType::f32);
  if (is_folded) return progression(b, reals[0], reals[2], extent(b, b.emit(Range{}, reals), 0));
  const ValueId y = accumulated_range(b, reals[0], reals[1], reals[2]);
  return is_float(type) ? y : cast(b, unary(b, Unary::Function::round, y), type);
}

ValueId shuffle_channels(Site& s) {
  Builder& b = s.b;
  const size_t rank = b.rank(s[0]);
  const auto axis = static_cast<int64_t>(Axis(s.data.integer("axis", 1)).in(rank));
  const ValueId sizes = shape_of(b, s[0]);
  const ValueId groups = integers(b, {s.data.integer("group", 1)});
  const ValueId grouped =
      joined_lists(b, {slice(b, sizes, 0, 0, axis), groups, div(b, list_element(b, sizes, axis), groups),
                       slice(b, sizes, 0, axis + 1, INT64_MAX)});
  Ints order = first_integers(rank + 1);
  std::swap(order[axis], order[axis + 1]);
  return reshape(b, transpose(b, reshape(b, s[0], grouped), order), sizes);
}

template <class BlockOp>
ValueId move_blocks(Site& s) {
  if (s.b.shape(s[0]).is_ranked() && s.b.rank(s[0]) != 4)
    throw Unsupported("brink moves blocks of two spatial axes only");
  return s.b.emit(BlockOp{s.data.integer("block_size", 1), s.data.choice("mode", kBlockOrders)}, {s[0]});
}

/// IR lists a block and margins for the batch axis too.
ValueId move_batches(Site& s) {
  Builder& b = s.b;
  Ints block = known_integers(b, s[1], "block");
  if (block.empty() || block[0] != 1) throw InvalidModel("its block {} does not start with 1", block);
  block.erase(block.begin());
  ValueIds margins;
  for (int64_t axis = 1; axis <= std::ssize(block); ++axis) {
    for (const size_t side : {2, 3}) margins.push_back(list_element(b, s[side], axis));
  }
  BlockLowering lowering;
  return s.layer.is("SpaceToBatch") ? lowering.space_to_batch(b, s[0], block, joined_lists(b, margins))
                                    : lowering.batch_to_space(b, s[0], block, joined_lists(b, margins));
}

}  // namespace

LayerReaders shape_readers() {
  return {
      {"BatchToSpace", move_batches},
      {"Broadcast", broadcast_layer},
      {"Concat", [](Site& s) { return concat(s.b, s.inputs, s.data.integer("axis")); }},
      {"DepthToSpace", move_blocks<DepthToSpace>},
      {"Pad", pad},
      {"Range", range},
      {"Reshape", reshape_layer},
      {"Reverse", reverse},
      {"Roll", roll},
      {"ShapeOf", [](Site& s) { return cast(s.b, shape_of(s.b, s[0]), s.element("output_type", "i64")); }},
      {"ShuffleChannels", shuffle_channels},
      {"Slice", slice_layer},
      {"SpaceToBatch", move_batches},
      {"SpaceToDepth", move_blocks<SpaceToDepth>},
      {"Split", split_layer},
      {"Squeeze", squeeze_layer},
      {"StridedSlice", strided_slice_layer},
      {"Tile", tile},
      {"Transpose", transpose_layer},
      {"Unsqueeze", [](Site& s) { return s.b.emit(Unsqueeze{}, {s[0], s.list(1)}); }},
      {"VariadicSplit", variadic_split},
  };
}

}  // namespace brink::formats::ir
