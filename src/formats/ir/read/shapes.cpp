#include <algorithm>

#include "formats/common/composite/ranges.h"
#include "formats/common/composite/space_to_batch.h"
#include "formats/common/composite/strided_slice.h"
#include "formats/ir/read/node_reader.h"
#include "formats/ir/spellings.h"
#include "ops/indexing/range.h"
#include "ops/movement/expand.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/tile.h"

// Layers that move elements without looking at them.
namespace brink::formats::ir {
namespace {

using namespace ops;

ValueId reshape_layer(NodeReader& n) { return n.b.emit(Reshape{n.data.flag("special_zero")}, {n[0], n.list(1)}); }

ValueId squeeze_layer(NodeReader& n) {
  Builder& b = n.b;
  if (!n.has(1) || known_length(b, n[1], "axes") == 0) return b.emit(Squeeze{}, {n[0]});
  if (b.constant_value(n[1]) == nullptr || !b.shape(n[0]).is_ranked()) return b.emit(Squeeze{}, {n[0], n.list(1)});
  if (b.rank(n[0]) == 0) return n[0];
  // As in PyTorch, an axis of another size stays.
  Ints axes = n.axes(1);
  erase_if(axes, [&](int64_t axis) { return provably_different(b.shape(n[0])[axis], 1); });
  return squeeze(b, n[0], axes);
}

ValueId transpose_layer(NodeReader& n) {
  Ints order = known_integers(n.b, n[1], "order");
  if (order.empty()) {
    order = first_integers(n.b.rank(n[0]));
    std::reverse(order.begin(), order.end());
  }
  for (int64_t& axis : order) axis = static_cast<int64_t>(Axis(axis).in(order.size()));
  return transpose(n.b, n[0], order);
}

ValueId broadcast_layer(NodeReader& n) {
  ValueId x = n[0];
  const std::string mode = n.data.word("mode", "numpy");
  if (mode == "explicit" || mode == "none") {
    const Ints kept = known_integers(n.b, n[2], "axes");
    Ints added = first_integers(known_length(n.b, n[1], "shape"));
    erase_if(added, [&](int64_t axis) { return std::find(kept.begin(), kept.end(), axis) != kept.end(); });
    x = unsqueeze(n.b, x, added);
  } else if (mode != "numpy" && mode != "bidirectional") {
    n.data.refuse("mode");
  }
  return n.b.emit(Expand{}, {x, n.list(1)});
}

/// Whether a list is made of sizes and constants, none of them negative.
bool is_never_negative(const Builder& b, ValueId list) {
  const auto dims = b.fact(list).dims();
  return dims && std::all_of(dims->begin(), dims->end(), [](const Dim& dim) { return provably_at_most(0, dim); });
}

/// The shorter of the shape and the repeats gets leading ones. A negative count is none.
ValueId tile(NodeReader& n) {
  Builder& b = n.b;
  ValueId repeats = n.list(1);
  if (!is_never_negative(b, repeats)) repeats = unary(b, Unary::Function::relu, repeats);
  if (!b.shape(n[0]).is_ranked()) return b.emit(Tile{}, {n[0], repeats});
  const int64_t extra = known_length(b, n[1], "repeats") - static_cast<int64_t>(b.rank(n[0]));
  if (extra >= 0) return b.emit(Tile{}, {unsqueeze(b, n[0], first_integers(extra)), repeats});
  return b.emit(Tile{}, {n[0], joined_lists(b, {integers(b, Ints(-extra, 1)), repeats})});
}

ValueIds split_layer(NodeReader& n) {
  const int64_t count = n.data.integer("num_splits");
  if (count != std::ssize(n.layer.outputs))
    throw InvalidModel("it makes {} parts, but has {} outputs", count, n.layer.outputs.size());
  return n.b.emit_all(Split{known_integer(n.b, n[1], "axis"), n.layer.outputs.size()}, {n[0]});
}

ValueIds variadic_split(NodeReader& n) {
  Builder& b = n.b;
  const int64_t axis = known_integer(b, n[1], "axis");
  ValueId lengths = n.list(2);
  const auto known = b.fact(lengths).dims();
  if (!known || std::find(known->begin(), known->end(), -1) != known->end()) {
    // The length -1 takes the rest. The sum counts it as -1, so adding the shortfall to it gives just that.
    const ValueId shortfall = sub(b, size_of_axis(b, n[0], axis), reduce(b, Reduce::Function::sum, lengths, {0}, true));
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
  return b.emit_all(Split{axis, n.layer.outputs.size()}, {n[0], lengths});
}

ValueId slice_layer(NodeReader& n) {
  return n.b.emit(Slice{}, {n[0], n.list(1), n.list(2), n.has(4) ? n.list(4) : ValueId{}, n.list(3)});
}

ValueId strided_slice_layer(NodeReader& n) {
  const auto mask = [&](std::string_view name) {
    const Ints flags = n.data.integers(name);
    std::uint64_t bits = 0;
    for (size_t i = 0; i < std::min<size_t>(flags.size(), 64); ++i) bits |= std::uint64_t{flags[i] != 0} << i;
    return bits;
  };
  return strided_slice(
      n.b, n[0], n[1], n[2], n.has(3) ? n[3] : ValueId{},
      {mask("begin_mask"), mask("end_mask"), mask("ellipsis_mask"), mask("new_axis_mask"), mask("shrink_axis_mask")});
}

ValueId pad(NodeReader& n) {
  const Pad op{n.data.choice("pad_mode", kPadModes)};
  Builder& b = n.b;
  const ValueId pads = joined_lists(b, {n.list(1), n.list(2)});
  if (op.mode == Pad::Mode::constant) return b.emit(op, {n[0], pads, n.has(3) ? n[3] : ValueId{}});
  if (n.opset < 12 || is_never_negative(b, pads)) return b.emit(op, {n[0], pads});
  // IR crops last, so what it removes can still be mirrored.
  const ValueId added = unary(b, Unary::Function::relu, pads);
  return b.emit(Pad{}, {b.emit(op, {n[0], added}), sub(b, pads, added)});
}

ValueId reverse(NodeReader& n) {
  const Ints given = known_integers(n.b, n[1], "axes");
  const bool is_mask = n.data.word("mode") == "mask";
  ValueId x = n[0];
  for (int64_t i = 0; i < std::ssize(given); ++i) {
    if (!is_mask || given[i] != 0) x = slice(n.b, x, is_mask ? i : given[i], -1, INT64_MIN, -1);
  }
  return x;
}

ValueId roll(NodeReader& n) {
  Builder& b = n.b;
  const Ints axes = known_integers(b, n[2], "axes");
  const bool one_shift = known_length(b, n[1], "shifts") == 1;
  ValueId x = n[0];
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const ValueId size = size_of_axis(b, x, axes[i]);
    const ValueId period = binary(b, Binary::Function::max, size, integers(b, {1}));
    const ValueId cut =
        sub(b, size, binary(b, Binary::Function::mod, list_element(b, n[1], one_shift ? 0 : i), period));
    const ValueId axis = integers(b, {axes[i]});
    x = concat(b, {b.emit(Slice{}, {x, cut, size, axis}), b.emit(Slice{}, {x, integers(b, {0}), cut, axis})}, axes[i]);
  }
  return x;
}

/// OpenVINO has two ranges of floats. One of constants is folded as the specification says: it is counted in f64, after
/// any conversion to integers. The CPU device counts and adds in f32, and only then rounds to integers.
ValueId range(NodeReader& n) {
  Builder& b = n.b;
  const ElementType type = n.data.has("output_type") ? n.element("output_type") : b.element(n[0]);
  const auto operands_as = [&](ElementType to) {
    return ValueIds{as_scalar(b, cast(b, n[0], to)), as_scalar(b, cast(b, n[1], to)), as_scalar(b, cast(b, n[2], to))};
  };
  const auto is_constant = [&](ValueId x) { return b.constant_value(x) != nullptr; };
  const bool is_folded = std::all_of(n.inputs.begin(), n.inputs.end(), is_constant);
  if (std::none_of(n.inputs.begin(), n.inputs.end(), [&](ValueId x) { return is_float(b.element(x)); }))
    return cast(b, b.emit(Range{}, operands_as(is_float(type) ? ElementType::i64 : type)), type);
  if (is_folded && !is_float(type)) return b.emit(Range{}, operands_as(type));
  const ValueIds reals = operands_as(is_float(type) ? type : ElementType::f32);
  if (is_folded) return progression(b, reals[0], reals[2], extent(b, b.emit(Range{}, reals), 0));
  const ValueId y = accumulated_range(b, reals[0], reals[1], reals[2]);
  return is_float(type) ? y : cast(b, unary(b, Unary::Function::round, y), type);
}

ValueId shuffle_channels(NodeReader& n) {
  Builder& b = n.b;
  const size_t rank = b.rank(n[0]);
  const auto axis = static_cast<int64_t>(Axis(n.data.integer("axis", 1)).in(rank));
  const ValueId sizes = shape_of(b, n[0]);
  const ValueId groups = integers(b, {n.data.integer("group", 1)});
  const ValueId grouped =
      joined_lists(b, {slice(b, sizes, 0, 0, axis), groups, div(b, list_element(b, sizes, axis), groups),
                       slice(b, sizes, 0, axis + 1, INT64_MAX)});
  Ints order = first_integers(rank + 1);
  std::swap(order[axis], order[axis + 1]);
  return reshape(b, transpose(b, reshape(b, n[0], grouped), order), sizes);
}

template <class BlockOp>
ValueId move_blocks(NodeReader& n) {
  if (n.b.shape(n[0]).is_ranked() && n.b.rank(n[0]) != 4)
    throw Unsupported("brink moves blocks of two spatial axes only");
  return n.b.emit(BlockOp{n.data.integer("block_size", 1), n.data.choice("mode", kBlockOrders)}, {n[0]});
}

/// IR lists a block and margins for the batch axis too.
ValueId move_batches(NodeReader& n) {
  Builder& b = n.b;
  Ints block = known_integers(b, n[1], "block");
  if (block.empty() || block[0] != 1) throw InvalidModel("its block {} does not start with 1", block);
  block.erase(block.begin());
  ValueIds margins;
  for (int64_t axis = 1; axis <= std::ssize(block); ++axis) {
    for (const size_t side : {2, 3}) margins.push_back(list_element(b, n[side], axis));
  }
  BlockTranslator blocks;
  return n.layer.is("SpaceToBatch") ? blocks.space_to_batch(b, n[0], block, joined_lists(b, margins))
                                    : blocks.batch_to_space(b, n[0], block, joined_lists(b, margins));
}

}  // namespace

Translations shape_translations() {
  return {
      {"BatchToSpace", move_batches},
      {"Broadcast", broadcast_layer},
      {"Concat", [](NodeReader& n) { return concat(n.b, n.inputs, n.data.integer("axis")); }},
      {"DepthToSpace", move_blocks<DepthToSpace>},
      {"Pad", pad},
      {"Range", range},
      {"Reshape", reshape_layer},
      {"Reverse", reverse},
      {"Roll", roll},
      {"ShapeOf", [](NodeReader& n) { return cast(n.b, shape_of(n.b, n[0]), n.element("output_type", "i64")); }},
      {"ShuffleChannels", shuffle_channels},
      {"Slice", slice_layer},
      {"SpaceToBatch", move_batches},
      {"SpaceToDepth", move_blocks<SpaceToDepth>},
      {"Split", split_layer},
      {"Squeeze", squeeze_layer},
      {"StridedSlice", strided_slice_layer},
      {"Tile", tile},
      {"Transpose", transpose_layer},
      {"Unsqueeze", [](NodeReader& n) { return n.b.emit(Unsqueeze{}, {n[0], n.list(1)}); }},
      {"VariadicSplit", variadic_split},
  };
}

}  // namespace brink::formats::ir
