#include <algorithm>
#include <limits>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/composite/ranges.h"
#include "formats/common/composite/strided_slice.h"
#include "formats/common/tf_ops/tf_ops.h"
#include "ops/movement/concat.h"
#include "ops/movement/expand.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/tile.h"

namespace brink::formats::tf_ops {
namespace {

using namespace ops;

constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();

ValueId size_type(Call& n, ValueId sizes) { return cast(n.b, sizes, n.output_type("out_type", ElementType::i32)); }

ValueId element_count(Builder& b, ValueId x) { return reduce(b, Reduce::Function::prod, shape_of(b, x), {0}, false); }

ValueIds shapes_of(Call& n) {
  ValueIds shapes;
  for (size_t i = 0; i < n.inputs.size(); ++i) shapes.push_back(size_type(n, shape_of(n.b, n[i])));
  return shapes;
}

ValueIds squeeze_axes(Call& n) {
  const Ints axes = n.integers("squeeze_dims");
  return {axes.empty() ? n.b.emit(Squeeze{}, {n[0]}) : squeeze(n.b, n[0], axes)};
}

ValueIds permute(Call& n) {
  Ints order = known_integers(n.b, n[1], "permutation");
  for (int64_t& axis : order) axis = static_cast<int64_t>(Axis(axis).in(order.size()));
  if (!is_permutation(order)) throw InvalidModel("{} is not a permutation", order);
  return {transpose(n.b, n[0], order)};
}

ValueIds concatenate(Call& n, size_t axis_input) {
  const int64_t axis = known_integer(n.b, n[axis_input], "axis");
  ValueIds parts = n.inputs;
  parts.erase(parts.begin() + static_cast<int64_t>(axis_input));
  return {concat(n.b, std::move(parts), axis)};
}

ValueIds pack(Call& n) {
  const int64_t axis = n.integer("axis", 0);
  ValueIds parts;
  for (size_t i = 0; i < n.inputs.size(); ++i) parts.push_back(unsqueeze(n.b, n[i], {axis}));
  return {concat(n.b, std::move(parts), axis)};
}

ValueIds split_evenly(Call& n, ValueId x, int64_t axis) {
  const auto count = static_cast<int64_t>(n.output_count);
  const auto size = n.b.shape(x).is_ranked() ? n.b.shape(x)[Axis(axis).in(n.b.rank(x))].known() : std::nullopt;
  if (count == 0 || size.value_or(0) % count != 0) {
    throw InvalidModel("axis {} of {} does not divide into {} parts", axis, n.b.shape(x), count);
  }
  return n.b.emit_all(Split{axis, n.output_count}, {x});
}

ValueIds unpack(Call& n) {
  const int64_t axis = n.integer("axis", 0);
  ValueIds parts;
  if (n.b.fact(n[0]).dims()) {
    // Sizes stay known through Slice, which has one output.
    for (int64_t i = 0; i < static_cast<int64_t>(n.output_count); ++i)
      parts.push_back(slice(n.b, n[0], axis, i, i + 1));
  } else {
    parts = split_evenly(n, n[0], axis);
  }
  for (ValueId& part : parts) part = squeeze(n.b, part, {axis});
  return parts;
}

ValueId is_negative(Builder& b, ValueId list) { return binary(b, Binary::Function::less, list, integers(b, {0})); }

ValueIds split_by_sizes(Call& n) {
  Builder& b = n.b;
  const int64_t axis = known_integer(b, n[2], "axis");
  ValueId sizes = as_list(b, n[1]);
  // One size may be -1, for what is left.
  const Ints given = b.constant_value(sizes) != nullptr ? known_integers(b, sizes, "sizes") : Ints{-1};
  if (std::find(given.begin(), given.end(), -1) != given.end()) {
    const ValueId taken = add(b, reduce(b, Reduce::Function::sum, sizes, {0}, true), integers(b, {1}));
    sizes = where(b, is_negative(b, sizes), sub(b, size_of_axis(b, n[0], axis), taken), sizes);
  }
  return b.emit_all(Split{axis, n.output_count}, {n[0], sizes});
}

ValueIds slice_by_sizes(Call& n) {
  Builder& b = n.b;
  Ints axes;
  ValueIds starts;
  ValueIds ends;
  const int64_t rank = known_length(b, n[1], "begin");
  for (int64_t axis = 0; axis < rank; ++axis) {
    const ValueId start = list_element(b, n[1], axis);
    const ValueId size = list_element(b, n[2], axis);
    const auto is = [&](ValueId x, int64_t value) { return b.fact(x).dims() == Dims{value}; };
    if (is(start, 0) && is(size, -1)) continue;
    ValueId end = is(size, -1) ? integers(b, {kToTheEnd}) : add(b, start, size);
    if (b.constant_value(size) == nullptr) end = where(b, is_negative(b, size), size_of_axis(b, n[0], axis), end);
    const auto last = is(size, -1) ? std::nullopt : b.fact(end).dims();
    if (last && b.shape(n[0]).is_ranked() && provably_at_most(b.shape(n[0])[axis] + 1, last->front())) {
      throw InvalidModel("it ends at {} on axis {}, outside {}", last->front(), axis, b.shape(n[0]));
    }
    axes.push_back(axis);
    starts.push_back(start);
    ends.push_back(end);
  }
  if (axes.empty()) return {n[0]};
  return b.emit_all(Slice{}, {n[0], joined_lists(b, starts), joined_lists(b, ends), integers(b, axes)});
}

ValueIds slice_with_masks(Call& n) {
  const auto mask = [&](std::string_view name) { return static_cast<std::uint32_t>(n.integer(name, 0)); };
  const SliceMasks masks{mask("begin_mask"), mask("end_mask"), mask("ellipsis_mask"), mask("new_axis_mask"),
                         mask("shrink_axis_mask")};
  return {strided_slice(n.b, n[0], n[1], n[2], n[3], masks)};
}

ValueIds pad(Call& n, Pad::Mode mode) {
  const ValueId margins = as_list(n.b, n[1]);
  const int64_t count = known_length(n.b, margins, "paddings");
  ValueIds pads;
  for (const int64_t side : {0, 1}) {
    for (int64_t i = side; i < count; i += 2) pads.push_back(list_element(n.b, margins, i));
  }
  if (pads.empty()) return {n[0]};
  const ValueId filler = n.optional(2) ? as_scalar(n.b, n[2]) : ValueId{};
  return n.b.emit_all(Pad{mode}, {n[0], joined_lists(n.b, pads), filler});
}

ValueIds mirror_pad(Call& n) {
  const std::string mode = n.text("mode", "REFLECT");
  if (mode != "REFLECT" && mode != "SYMMETRIC") throw InvalidModel("there is no mirror mode '{}'", mode);
  return pad(n, mode == "REFLECT" ? Pad::Mode::reflect : Pad::Mode::symmetric);
}

ValueIds reverse(Call& n) {
  ValueId x = n[0];
  for (const int64_t axis : known_integers(n.b, n[1], "axes")) {
    x = slice(n.b, x, axis, -1, std::numeric_limits<int64_t>::min(), -1);
  }
  return {x};
}

ValueIds roll(Call& n) {
  Builder& b = n.b;
  const Ints axes = known_integers(b, n[2], "axes");
  ValueId x = n[0];
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const ValueId size = size_of_axis(b, x, axes[i]);
    const ValueId period = binary(b, Binary::Function::max, size, integers(b, {1}));
    const ValueId cut = sub(b, size, binary(b, Binary::Function::mod, list_element(b, n[1], i), period));
    const ValueId axis = integers(b, {axes[i]});
    x = concat(b, {b.emit(Slice{}, {x, cut, size, axis}), b.emit(Slice{}, {x, integers(b, {0}), cut, axis})}, axes[i]);
  }
  return {x};
}

ValueIds select_rows(Call& n) {
  ValueId condition = n[0];
  // A vector chooses along the first axis here, and not along the last as broadcasting would.
  if (!(n.b.shape(condition) == n.b.shape(n[1])) && n.b.shape(condition).is_ranked() && n.b.rank(condition) == 1) {
    for (size_t axis = 1; axis < n.b.rank(n[1]); ++axis) condition = unsqueeze(n.b, condition, {-1});
  }
  return {where(n.b, condition, n[1], n[2])};
}

ValueIds broadcast_sizes(Call& n) {
  Builder& b = n.b;
  const int64_t rank = std::max(known_length(b, n[0], "first shape"), known_length(b, n[1], "second shape"));
  const auto widened = [&](ValueId sizes) {
    return joined_lists(b, {integers(b, Ints(rank - known_length(b, sizes, "shape"), 1)), as_list(b, sizes)});
  };
  const ValueId first = widened(n[0]);
  const ValueId is_one = binary(b, Binary::Function::equal, first, integers(b, {1}));
  return {cast(b, where(b, is_one, widened(n[1]), first), b.element(n[0]))};
}

ValueIds evenly_spaced(Call& n) {
  Builder& b = n.b;
  const ElementType type = b.element(n[0]);
  const ValueId one = scalar(b, type, 1);
  const ValueId gaps = binary(b, Binary::Function::max, sub(b, cast(b, n[2], type), one), one);
  const ValueId steps = cast(b, positions(b, n[2]), type);
  const ValueId values = add(b, n[0], mul(b, steps, div(b, sub(b, n[1], n[0]), gaps)));
  return {where(b, binary(b, Binary::Function::equal, steps, gaps), n[1], values)};
}

ValueIds filled_like(Call& n, double value) { return {fill(n.b, scalar_like(n.b, n[0], value), shape_of(n.b, n[0]))}; }

constexpr Entry kArrayOps[] = {
    {"Shape ShapeN", shapes_of},
    {"Size", [](Call& n) { return ValueIds{size_type(n, element_count(n.b, n[0]))}; }},
    {"Rank", [](Call& n) { return ValueIds{size_type(n, element_count(n.b, shape_of(n.b, n[0])))}; }},
    {"Reshape", [](Call& n) { return ValueIds{reshape(n.b, n[0], as_list(n.b, n[1]))}; }},
    {"Squeeze", squeeze_axes},
    {"ExpandDims", [](Call& n) { return ValueIds{unsqueeze(n.b, n[0], {known_integer(n.b, n[1], "axis")})}; }},
    {"Transpose", permute},
    {"Concat", [](Call& n) { return concatenate(n, 0); }},
    {"ConcatV2", [](Call& n) { return concatenate(n, n.inputs.size() - 1); }},
    {"Pack", pack},
    {"Unpack", unpack},
    {"Split", [](Call& n) { return split_evenly(n, n[1], known_integer(n.b, n[0], "axis")); }},
    {"SplitV", split_by_sizes},
    {"Slice", slice_by_sizes},
    {"StridedSlice", slice_with_masks},
    {"Pad PadV2", [](Call& n) { return pad(n, Pad::Mode::constant); }},
    {"MirrorPad", mirror_pad},
    {"ReverseV2", reverse},
    {"Roll", roll},
    {"Tile", [](Call& n) { return n.b.emit_all(Tile{}, {n[0], as_list(n.b, n[1])}); }},
    {"BroadcastTo", [](Call& n) { return n.b.emit_all(Expand{}, {n[0], as_list(n.b, n[1])}); }},
    {"BroadcastArgs", broadcast_sizes},
    {"Fill", [](Call& n) { return ValueIds{fill(n.b, as_scalar(n.b, n[1]), as_list(n.b, n[0]))}; }},
    {"ZerosLike", [](Call& n) { return filled_like(n, 0); }},
    {"OnesLike", [](Call& n) { return filled_like(n, 1); }},
    {"Range",
     [](Call& n) {
       return ValueIds{multiplied_range(n.b, as_scalar(n.b, n[0]), as_scalar(n.b, n[1]), as_scalar(n.b, n[2]))};
     }},
    {"LinSpace", evenly_spaced},
    {"Select", select_rows},
    {"SelectV2", [](Call& n) { return ValueIds{where(n.b, n[0], n[1], n[2])}; }},
    {"SpaceToBatchND",
     [](Call& n) {
       return ValueIds{n.blocks.space_to_batch(n.b, n[0], known_integers(n.b, n[1], "block"), n[2], n.optional(3))};
     }},
    {"BatchToSpaceND",
     [](Call& n) { return ValueIds{n.blocks.batch_to_space(n.b, n[0], known_integers(n.b, n[1], "block"), n[2])}; }},
    {"SpaceToBatch",
     [](Call& n) { return ValueIds{n.blocks.space_to_batch(n.b, n[0], Ints(2, n.integer("block_size", 0)), n[1])}; }},
    {"BatchToSpace",
     [](Call& n) { return ValueIds{n.blocks.batch_to_space(n.b, n[0], Ints(2, n.integer("block_size", 0)), n[1])}; }},
};

}  // namespace

Table array_ops() { return kArrayOps; }

ValueId positions(Builder& b, ValueId count) { return count_up(b, as_scalar(b, count)); }

ValueId fitted(Builder& b, ValueId x, int64_t axis, int64_t length, double filler) {
  const size_t rank = b.rank(x);
  const size_t index = Axis(axis).in(rank);
  const ValueId missing = sub(b, integers(b, {length}), size_of_axis(b, x, axis));
  const ValueId pads =
      joined_lists(b, {integers(b, Ints(rank + index, 0)), missing, integers(b, Ints(rank - index - 1, 0))});
  return b.emit(Pad{}, {x, pads, scalar_like(b, x, filler)});
}

}  // namespace brink::formats::tf_ops
