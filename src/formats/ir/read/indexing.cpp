#include <algorithm>

#include "formats/ir/read/node_reader.h"
#include "formats/ir/spellings.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/non_zero.h"
#include "ops/indexing/unique.h"
#include "ops/movement/slice.h"

// Layers that take or give positions.
namespace brink::formats::ir {
namespace {

using namespace ops;
using B = Binary::Function;

size_t batch_axes(const NodeReader& n) {
  const int64_t count = n.data.integer("batch_dims", 0);
  return count >= 0 ? static_cast<size_t>(count) : Axis(count).in(n.b.rank(n[1]));
}

/// Whether the indices are constants or sizes, and none is known to lie outside the axis.
bool seem_inside(const Builder& b, ValueId indices, const Dim& size) {
  const Tensor* constant = b.constant_value(indices);
  if (constant == nullptr) return b.fact(indices).dims().has_value();
  const Ints values = to_integers(*constant);
  return !size.is_known() || std::all_of(values.begin(), values.end(),
                                         [&](int64_t index) { return index >= -size.value() && index < size.value(); });
}

/// From version 8 on, an index outside the axis gives zeros.
ValueId gather_layer(NodeReader& n) {
  Builder& b = n.b;
  const Gather op{known_integer(b, n[2], "axis"), batch_axes(n)};
  if (n.opset < 8 || !b.shape(n[0]).is_ranked() || !b.shape(n[1]).is_ranked()) return b.emit(op, {n[0], n[1]});
  const size_t axis = op.axis.in(b.rank(n[0]));
  if (seem_inside(b, n[1], b.shape(n[0])[axis])) return b.emit(op, {n[0], n[1]});

  const ValueId indices = cast(b, n[1], ElementType::i64);
  const ValueId size = extent(b, n[0], static_cast<int64_t>(axis));
  const ValueId inside = binary(b, B::logical_and, binary(b, B::less, indices, size),
                                binary(b, B::greater_or_equal, indices, unary(b, Unary::Function::neg, size)));
  const ValueId y = b.emit(op, {n[0], where(b, inside, indices, scalar_like(b, indices, 0))});
  Ints from_data;
  for (size_t i = op.batch_axes; i < b.rank(y); ++i) {
    if (i < axis || i >= axis + b.rank(indices) - op.batch_axes) from_data.push_back(static_cast<int64_t>(i));
  }
  return where(b, unsqueeze(b, inside, from_data), y, scalar_like(b, y, 0));
}

/// A scalar counts as a list of one.
ValueId non_zero(NodeReader& n) {
  const ValueId x = n.b.shape(n[0]) == Shape() ? unsqueeze(n.b, n[0], {0}) : n[0];
  return cast(n.b, n.b.emit(NonZero{}, {x}), n.element("output_type", "i64"));
}

ValueId gather_nd(NodeReader& n) {
  Builder& b = n.b;
  const size_t batch = batch_axes(n);
  const ValueId y = b.emit(GatherND{batch}, {n[0], n[1]});
  if (n.opset >= 8 || batch < 2) return y;
  // The first version merges the batch axes.
  return reshape(
      b, y, joined_lists(b, {integers(b, {-1}), slice(b, shape_of(b, y), 0, static_cast<int64_t>(batch), INT64_MAX)}));
}

ValueId scatter_elements(NodeReader& n) {
  const ScatterElements op{known_integer(n.b, n[3], "axis"), n.data.choice("reduction", kScatterModes, "none")};
  ValueId x = n[0];
  if (op.mode != ScatterMode::replace && !n.data.flag("use_init_val", true)) {
    // Targets start from what leaves the reduction unchanged. For min and max, any of their own updates does.
    ValueId neutral = n[2];
    if (op.mode == ScatterMode::add || op.mode == ScatterMode::mul) {
      neutral = fill(n.b, scalar_like(n.b, x, op.mode == ScatterMode::mul ? 1 : 0), shape_of(n.b, n[2]));
    }
    x = n.b.emit(ScatterElements{op.axis}, {x, n[1], neutral});
  }
  return n.b.emit(op, {x, n[1], n[2]});
}

ValueId scatter_nd(NodeReader& n) {
  if (n.data.word("reduction", "") == "sub") {
    return n.b.emit(ScatterND{ScatterMode::add}, {n[0], n[1], unary(n.b, Unary::Function::neg, n[2])});
  }
  return n.b.emit(ScatterND{n.data.choice("reduction", kScatterModes, "none")}, {n[0], n[1], n[2]});
}

/// The order that brings `count` axes, from `first` on, to the front.
Ints to_front(size_t rank, size_t first, size_t count) {
  if (first + count > rank) throw InvalidModel("its updates have too few axes");
  Ints order = first_integers(rank);
  std::rotate(order.begin(), order.begin() + static_cast<int64_t>(first),
              order.begin() + static_cast<int64_t>(first + count));
  return order;
}

/// Replaces whole slices along one axis: the inverse of Gather.
ValueId scatter_update(NodeReader& n) {
  Builder& b = n.b;
  const size_t axis = Axis(known_integer(b, n[3], "axis")).in(b.rank(n[0]));
  const Ints order = to_front(b.rank(n[0]), axis, 1);
  const ValueId updates = transpose(b, n[2], to_front(b.rank(n[2]), axis, b.rank(n[1])));
  const ValueId y = b.emit(ScatterND{}, {transpose(b, n[0], order), unsqueeze(b, n[1], {-1}), updates});
  return transpose(b, y, inverse_permutation(order));
}

/// Slices the elements' own positions to learn where the updates go.
ValueId slice_scatter(NodeReader& n) {
  Builder& b = n.b;
  const ValueId sizes = shape_of(b, n[0]);
  const ValueId flat = reshape(b, n[0], Ints{-1});
  const ValueId positions = reshape(b, count_up(b, shape_of(b, flat)), sizes);
  const ValueId targets =
      b.emit(Slice{}, {positions, n.list(2), n.list(3), n.has(5) ? n.list(5) : ValueId{}, n.list(4)});
  return reshape(b, b.emit(ScatterND{}, {flat, unsqueeze(b, targets, {-1}), n[1]}), sizes);
}

ValueId one_hot_layer(NodeReader& n) {
  Builder& b = n.b;
  ValueId indices = cast(b, n[0], ElementType::i64);
  const ValueId depth = as_scalar(b, n.list(1));
  if (n.data.word("negative_indices_mode", "") == "normalize") {
    indices = where(b, binary(b, B::less, indices, scalar_like(b, indices, 0)), add(b, indices, depth), indices);
  }
  return one_hot(b, indices, depth, n[3], n[2], n.data.integer("axis"));
}

ValueIds unique(NodeReader& n) {
  Builder& b = n.b;
  const Unique op{n.has(1) ? known_integer(b, n[1], "axis") : 0, n.data.flag("sorted", true)};
  const ValueIds y = b.emit_all(op, {n.has(1) ? n[0] : reshape(b, n[0], Ints{-1})});
  const ElementType index_type = n.element("index_element_type", "i64");
  return {y[0], cast(b, y[1], index_type), cast(b, y[2], index_type),
          cast(b, y[3], n.element("count_element_type", "i64"))};
}

ValueId eye(NodeReader& n) {
  Builder& b = n.b;
  const ValueId rows = unsqueeze(b, add(b, count_up(b, n[0]), n.list(2)), {1});
  const ValueId y = cast(b, binary(b, B::equal, rows, count_up(b, n[1])), n.element("output_type"));
  return n.has(3) ? fill(b, y, joined_lists(b, {n.list(3), integers(b, {1, 1})})) : y;
}

/// For each value, how many of the sorted `bounds` lie below it, or with `inclusive` not above it.
ValueId count_bounds(NodeReader& n, ValueId values, ValueId bounds, bool inclusive) {
  Builder& b = n.b;
  if (b.element(values) != b.element(bounds)) {
    values = cast(b, values, ElementType::f64);
    bounds = cast(b, bounds, ElementType::f64);
  }
  if (b.rank(bounds) > 1) bounds = unsqueeze(b, bounds, {-2});
  const ValueId below = binary(b, inclusive ? B::less_or_equal : B::less, bounds, unsqueeze(b, values, {-1}));
  return reduce(b, Reduce::Function::sum, cast(b, below, n.element("output_type", "i64")), {-1}, false);
}

/// Sums or averages rows of a table, for bags of equal size.
ValueId embedding_bag(NodeReader& n) {
  constexpr Spelling<Reduce::Function> kReductions[] = {{"sum", Reduce::Function::sum},
                                                        {"mean", Reduce::Function::mean}};
  Builder& b = n.b;
  ValueId rows = gather(b, n[0], n[1]);
  if (n.has(2)) {
    ValueId weights = n[2];
    while (b.rank(weights) < b.rank(rows)) weights = unsqueeze(b, weights, {-1});
    rows = mul(b, rows, weights);
  }
  return reduce(b, n.data.choice("reduction", kReductions, "sum"), rows, {1}, false);
}

}  // namespace

Translations indexing_translations() {
  return {
      {"Bucketize", [](NodeReader& n) { return count_bounds(n, n[0], n[1], !n.data.flag("with_right_bound", true)); }},
      {"EmbeddingBagPacked", embedding_bag},
      {"EmbeddingBagPackedSum", embedding_bag},
      {"Eye", eye},
      {"Gather", gather_layer},
      {"GatherElements", [](NodeReader& n) { return n.b.emit(GatherElements{n.data.integer("axis")}, {n[0], n[1]}); }},
      {"GatherND", gather_nd},
      {"NonZero", non_zero},
      {"OneHot", one_hot_layer},
      {"ScatterElementsUpdate", scatter_elements},
      {"ScatterNDUpdate", scatter_nd},
      {"ScatterUpdate", scatter_update},
      {"SearchSorted", [](NodeReader& n) { return count_bounds(n, n[1], n[0], n.data.flag("right_mode")); }},
      {"SliceScatter", slice_scatter},
      {"Unique", unique},
  };
}

}  // namespace brink::formats::ir
