#include <array>

#include "formats/onnx/read/translations.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/non_zero.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/top_k.h"
#include "ops/indexing/unique.h"
#include "ops/movement/expand.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/determinant.h"
#include "ops/vision/non_max_suppression.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;
using B = Binary::Function;
using R = Reduce::Function;

constexpr std::array kReductions{R::sum, R::mean, R::max,        R::min,     R::prod,
                                 R::l1,  R::l2,   R::sum_square, R::log_sum, R::log_sum_exp};

/// None for all axes. In ONNX an empty list means that too, unless the node says otherwise.
ValueId reduced_axes(NodeReader& n) {
  const ValueId axes = list_operand(n, "axes", 1);
  if (n.flag("noop_with_empty_axes")) return axes ? axes : integers(n, {});
  if (!axes || n.shape(axes).is_static()) return unless_empty(n, axes);
  const ValueId is_empty = cast(n, binary(n, B::equal, extent(n, axes, 0), scalar(n, i64, 0)), i64);
  return concat(n, {axes, count_up(n, mul(n, is_empty, extent(n, shape_of(n, n.input(0)), 0)))}, 0);
}

ValueIds reduction(NodeReader& n) {
  Reduce op{.keep_dims = n.flag("keepdims", true)};
  for (const R function : kReductions) {
    if (Reduce{function}.name() == n.op()) op.function = function;
  }
  return n.emit_all(op, {n.input(0), reduced_axes(n)});
}

ValueIds arg_reduction(NodeReader& n) {
  const ArgReduce op{n.op() == "ArgMax", n.integer("axis", 0), n.flag("keepdims", true), n.flag("select_last_index")};
  return n.emit_all(op, {n.input(0)});
}

ValueIds top_k(NodeReader& n) {
  // Any order is allowed where the node does not ask for one.
  n.ignore({"sorted"});
  const ValueId k = n.has("k") ? integers(n, {n.integer("k")}) : n.input(1);
  return n.emit_all(TopK{n.integer("axis", -1), n.flag("largest", true)}, {n.input(0), k});
}

ScatterMode scatter_mode(NodeReader& n) {
  return n.choice<ScatterMode>("reduction", "none", {"none", "add", "mul", "min", "max"});
}

ValueIds scatter_elements(NodeReader& n) {
  return n.emit_all(ScatterElements{n.integer("axis", 0), scatter_mode(n)}, {n.input(0), n.input(1), n.input(2)});
}

ValueIds tensor_scatter(NodeReader& n) {
  const ValueId cache = n.input(0);
  const ValueId update = n.input(1);
  const int64_t axis = n.integer("axis", -2);
  const size_t rank = n.rank(cache);
  ValueId positions = count_along(n, extent(n, update, axis), Axis(axis).in(rank), rank);
  if (const ValueId starts = n.optional_input(2)) positions = add(n, positions, lay_along(n, starts, 0, rank));
  if (n.choice<bool>("mode", "linear", {"linear", "circular"})) {
    positions = binary(n, B::mod, positions, extent(n, cache, axis));
  }
  return n.emit_all(ScatterElements{axis}, {cache, n.emit(Expand{}, {positions, shape_of(n, update)}), update});
}

ValueIds compress(NodeReader& n) {
  const ValueId kept = squeeze(n, n.emit(NonZero{}, {n.input(1)}), {0});
  if (n.has("axis")) return {gather(n, n.input(0), kept, n.integer("axis"))};
  return {gather(n, reshape(n, n.input(0), Ints{-1}), kept)};
}

ValueIds one_hot_of(NodeReader& n) {
  const ValueId indices = cast(n, n.input(0), i64);
  const ValueId depth = cast(n, as_scalar(n, n.input(1)), i64);
  const ValueId wrapped = where(n, binary(n, B::less, indices, scalar(n, i64, 0)), add(n, indices, depth), indices);
  const ValueId off = gather(n, n.input(2), scalar(n, i64, 0));
  const ValueId on = gather(n, n.input(2), scalar(n, i64, 1));
  return {one_hot(n, wrapped, depth, off, on, n.integer("axis", -1))};
}

ValueIds unique(NodeReader& n) {
  Unique op{.sorted = n.flag("sorted", true)};
  if (!n.has("axis")) return n.emit_all(op, {reshape(n, n.input(0), Ints{-1})});
  op.axis = n.integer("axis");
  return n.emit_all(op, {n.input(0)});
}

}  // namespace

void add_indexing(Translations& table) {
  for (const R function : kReductions) table[Reduce{function}.name()] = reduction;
  table["ArgMax"] = table["ArgMin"] = arg_reduction;
  table["Compress"] = compress;
  table["CumSum"] = [](NodeReader& n) {
    return n.emit_all(CumSum{n.flag("exclusive"), n.flag("reverse")}, {n.input(0), n.input(1)});
  };
  table["Det"] = [](NodeReader& n) { return n.emit_all(Determinant{}, {n.input(0)}); };
  table["Gather"] = [](NodeReader& n) { return n.emit_all(Gather{n.integer("axis", 0)}, {n.input(0), n.input(1)}); };
  table["GatherElements"] = [](NodeReader& n) {
    return n.emit_all(GatherElements{n.integer("axis", 0)}, {n.input(0), n.input(1)});
  };
  table["GatherND"] = [](NodeReader& n) {
    const int64_t batch_axes = n.integer("batch_dims", 0);
    if (batch_axes < 0) throw InvalidModel("batch_dims is {}", batch_axes);
    return n.emit_all(GatherND{static_cast<size_t>(batch_axes)}, {n.input(0), n.input(1)});
  };
  table["NonMaxSuppression"] = [](NodeReader& n) {
    return n.emit_all(NonMaxSuppression{n.flag("center_point_box")}, n.inputs());
  };
  table["NonZero"] = [](NodeReader& n) { return n.emit_all(NonZero{}, {n.input(0)}); };
  table["OneHot"] = one_hot_of;
  table["ReverseSequence"] = [](NodeReader& n) -> ValueIds {
    return {reverse_sequence(n, n.input(0), n.input(1), n.integer("batch_axis", 1), n.integer("time_axis", 0))};
  };
  table["Scatter"] = table["ScatterElements"] = scatter_elements;
  table["ScatterND"] = [](NodeReader& n) {
    return n.emit_all(ScatterND{scatter_mode(n)}, {n.input(0), n.input(1), n.input(2)});
  };
  table["TensorScatter"] = tensor_scatter;
  table["TopK"] = top_k;
  table["Unique"] = unique;
}

}  // namespace brink::formats::onnx
