#include <algorithm>

#include "base/numbers.h"
#include "formats/onnx/read/translations.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/non_zero.h"
#include "ops/indexing/range.h"
#include "ops/indexing/scatter.h"
#include "ops/movement/concat.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/expand.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/tile.h"
#include "ops/movement/transpose.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;

ValueIds constant(NodeReader& n) {
  if (n.has("value_float")) return {scalar(n, f32, n.real("value_float"))};
  if (n.has("value_int")) return {n.constant(from_integers(ElementType::i64, {}, Ints{n.integer("value_int")}))};
  if (n.has("value_ints")) return {integers(n, n.integers("value_ints"))};
  if (n.has("value_floats")) {
    const std::vector<float> values = n.reals("value_floats");
    return {n.constant(Tensor::of({std::ssize(values)}, values))};
  }
  if (n.has("value_string") || n.has("value_strings")) throw Unsupported("brink has no tensors of strings");
  return {n.constant(n.tensor(n.has("sparse_value") ? "sparse_value" : "value"))};
}

ValueIds constant_of_shape(NodeReader& n) {
  const ValueId value = n.has("value") ? as_scalar(n, n.constant(n.tensor("value"))) : scalar(n, f32, 0);
  return {fill(n, value, n.input(0))};
}

ValueIds identity(NodeReader& n) {
  // PyTorch shares equal weights through Identity nodes, and they should stay known to be constant.
  const Tensor* known = n.constant_value(n.input(0));
  return {known != nullptr ? n.constant(*known) : n.emit(Identity{}, {n.input(0)})};
}

ValueIds shape(NodeReader& n) {
  const ValueId all = shape_of(n, n.input(0));
  if (!n.has("start") && !n.has("end")) return {all};
  return {slice(n, all, 0, n.integer("start", 0), n.integer("end", INT64_MAX))};
}

ValueIds transpose_axes(NodeReader& n) {
  if (n.has("perm")) return n.emit_all(Transpose{n.integers("perm")}, {n.input(0)});
  Ints order = first_integers(n.rank(n.input(0)));
  std::reverse(order.begin(), order.end());
  return n.emit_all(Transpose{order}, {n.input(0)});
}

ValueIds split_parts(NodeReader& n) {
  n.require("num_outputs", static_cast<int64_t>(n.output_count()));
  return n.emit_all(Split{n.integer("axis", 0), n.output_count()},
                    {n.input(0), unless_empty(n, list_operand(n, "split", 1))});
}

/// An empty list stands for every axis of size 1, also where its length is not known until the model runs.
ValueIds squeeze_axes(NodeReader& n) {
  const ValueId x = n.input(0);
  const ValueId axes = list_operand(n, "axes", 1);
  if (!axes || n.shape(axes).is_static()) return n.emit_all(Squeeze{}, {x, unless_empty(n, axes)});
  const auto equals = [&](ValueId sizes, double size) {
    return binary(n, Binary::Function::equal, sizes, scalar(n, i64, size));
  };
  const ValueId listed = reshape(n, axes, Ints{-1});
  const ValueId is_implied =
      binary(n, Binary::Function::logical_and, equals(shape_of(n, x), 1), equals(shape_of(n, listed), 0));
  return n.emit_all(Squeeze{}, {x, concat(n, {listed, squeeze(n, n.emit(NonZero{}, {is_implied}), {0})}, 0)});
}

ValueIds slice_axes(NodeReader& n) {
  return n.emit_all(Slice{}, {n.input(0), list_operand(n, "starts", 1), list_operand(n, "ends", 2),
                              list_operand(n, "axes", 3), n.optional_input(4)});
}

/// Pads for every axis of x, from those for some of them.
ValueId pads_for_all_axes(NodeReader& n, ValueId x, ValueId pads, ValueId axes) {
  const ValueId rank = shape_of(n, shape_of(n, x));
  const ValueId none = fill(n, scalar(n, i64, 0), concat(n, {integers(n, {2}), rank}, 0));
  const ValueId row = unsqueeze(n, cast(n, axes, i64), {0});
  const ValueId placed = n.emit(ScatterElements{1}, {none, concat(n, {row, row}, 0), reshape(n, pads, Ints{2, -1})});
  return reshape(n, placed, Ints{-1});
}

ValueIds pad(NodeReader& n) {
  const ValueId x = n.input(0);
  const Pad op{n.choice<Pad::Mode>("mode", "constant", {"constant", "edge", "reflect", "symmetric", "wrap"})};
  ValueId pads = list_operand(n, n.opset() < 2 ? "paddings" : "pads", 1);
  ValueId value = n.has("value") ? scalar_like(n, x, n.real("value")) : unless_empty(n, n.optional_input(2));
  if (value) value = as_scalar(n, value);
  if (const ValueId axes = n.optional_input(3)) pads = pads_for_all_axes(n, x, pads, axes);
  return n.emit_all(op, {x, pads, value});
}

ValueIds center_crop_pad(NodeReader& n) {
  const ValueId x = n.input(0);
  const ValueId axes = n.has("axes") ? integers(n, n.integers("axes")) : axes_from(n, x, 0);
  const ValueId growth = sub(n, cast(n, n.input(1), i64), gather(n, shape_of(n, x), axes));
  const ValueId before = div(n, growth, scalar(n, i64, 2));
  return n.emit_all(Pad{}, {x, pads_for_all_axes(n, x, concat(n, {before, sub(n, growth, before)}, 0), axes)});
}

ValueIds range(NodeReader& n) {
  n.ignore({"stash_type"});
  return n.emit_all(Range{}, {as_scalar(n, n.input(0)), as_scalar(n, n.input(1)), as_scalar(n, n.input(2))});
}

/// Column minus row, for the matrices in the last two axes of x.
ValueId diagonal_numbers(NodeReader& n, ValueId x) {
  return sub(n, count_along(n, extent(n, x, -1), 1, 2), count_along(n, extent(n, x, -2), 0, 2));
}

ValueIds eye_like(NodeReader& n) {
  const ValueId x = n.input(0);
  const ValueId on_diagonal =
      binary(n, Binary::Function::equal, diagonal_numbers(n, x), integers(n, {n.integer("k", 0)}));
  return {cast(n, on_diagonal, n.has("dtype") ? element_type(n.integer("dtype")) : n.element(x))};
}

ValueIds trilu(NodeReader& n) {
  const ValueId x = n.input(0);
  const ValueId k = n.optional_input(1) ? n.input(1) : scalar(n, i64, 0);
  const auto keeps = n.flag("upper", true) ? Binary::Function::greater_or_equal : Binary::Function::less_or_equal;
  return {where(n, binary(n, keeps, diagonal_numbers(n, x), k), x, scalar_like(n, x, 0))};
}

BlockOrder block_order(NodeReader& n) { return n.choice<BlockOrder>("mode", "DCR", {"DCR", "CRD"}); }

}  // namespace

void add_shapes(Translations& table) {
  table["CenterCropPad"] = center_crop_pad;
  table["Concat"] = [](NodeReader& n) {
    return n.emit_all(Concat{n.opset() < 4 ? n.integer("axis", 1) : n.integer("axis")}, n.inputs());
  };
  table["Constant"] = constant;
  table["ConstantOfShape"] = constant_of_shape;
  table["DepthToSpace"] = [](NodeReader& n) {
    return n.emit_all(DepthToSpace{n.integer("blocksize"), block_order(n)}, {n.input(0)});
  };
  table["Expand"] = [](NodeReader& n) { return n.emit_all(Expand{}, {n.input(0), n.input(1)}); };
  table["EyeLike"] = eye_like;
  table["Flatten"] = [](NodeReader& n) { return n.emit_all(Flatten{n.integer("axis", 1)}, {n.input(0)}); };
  table["Identity"] = [](NodeReader& n) { return n.operand(0).sequence ? n.results({n.operand(0)}) : identity(n); };
  table["Pad"] = pad;
  table["Range"] = range;
  table["Reshape"] = [](NodeReader& n) {
    return n.emit_all(Reshape{.zero_copies = !n.flag("allowzero")}, {n.input(0), list_operand(n, "shape", 1)});
  };
  table["Shape"] = shape;
  table["Size"] = [](NodeReader& n) -> ValueIds {
    return {reduce(n, Reduce::Function::prod, shape_of(n, n.input(0)), {0}, false)};
  };
  table["Slice"] = slice_axes;
  table["SpaceToDepth"] = [](NodeReader& n) {
    return n.emit_all(SpaceToDepth{n.integer("blocksize"), block_order(n)}, {n.input(0)});
  };
  table["Split"] = split_parts;
  table["Squeeze"] = squeeze_axes;
  table["Tile"] = [](NodeReader& n) { return n.emit_all(Tile{}, {n.input(0), n.input(1)}); };
  table["Transpose"] = transpose_axes;
  table["Trilu"] = trilu;
  table["Unsqueeze"] = [](NodeReader& n) { return n.emit_all(Unsqueeze{}, {n.input(0), list_operand(n, "axes", 1)}); };
}

}  // namespace brink::formats::onnx
