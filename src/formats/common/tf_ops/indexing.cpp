#include <limits>

#include "base/errors.h"
#include "formats/common/tf_ops/tf_ops.h"
#include "ops/core/elements.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/non_zero.h"
#include "ops/indexing/scatter.h"
#include "ops/movement/expand.h"

namespace brink::formats::tf_ops {
namespace {

using namespace ops;
using B = Binary::Function;

ValueId as_indices(Builder& b, ValueId x) { return cast(b, x, ElementType::i64); }

ValueIds gather_slices(Call& n) {
  const int64_t axis = n.optional(2) ? known_integer(n.b, n[2], "axis") : n.integer("axis", 0);
  const int64_t batch = n.integer("batch_dims", 0);
  const size_t batch_axes = batch < 0 ? Axis(batch).in(n.b.rank(n[1])) : static_cast<size_t>(batch);
  return n.b.emit_all(Gather{axis, batch_axes}, {n[0], n[1]});
}

ValueIds scatter_into(Call& n, ScatterMode mode) {
  return n.b.emit_all(ScatterND{mode}, {n[0], as_indices(n.b, n[1]), n[2]});
}

ValueIds scatter_into_zeros(Call& n) {
  const ValueId zeros = fill(n.b, scalar_like(n.b, n[1], 0), as_list(n.b, n[2]));
  return n.b.emit_all(ScatterND{ScatterMode::add}, {zeros, as_indices(n.b, n[0]), n[1]});
}

ValueIds sparse_to_dense(Call& n) {
  Builder& b = n.b;
  const ValueId indices = b.rank(n[0]) < 2 ? reshape(b, n[0], Ints{-1, 1}) : n[0];
  const ValueId values = b.emit(Expand{}, {n[2], size_of_axis(b, indices, 0)});
  return b.emit_all(ScatterND{}, {fill(b, n[3], as_list(b, n[1])), as_indices(b, indices), values});
}

/// Segments with a negative number are dropped: they go to a spare row at the end.
ValueId segments(Builder& b, ValueId x, ValueId numbers, ValueId count, ScatterMode mode, ValueId start) {
  const ValueId row =
      slice(b, shape_of(b, x), 0, static_cast<int64_t>(b.rank(numbers)), std::numeric_limits<int64_t>::max());
  count = as_list(b, count);
  numbers = unsqueeze(b, as_indices(b, numbers), {-1});
  numbers = where(b, binary(b, B::less, numbers, integers(b, {0})), count, numbers);
  const ValueId table = fill(b, start, joined_lists(b, {add(b, count, integers(b, {1})), row}));
  return slice(b, b.emit(ScatterND{mode}, {table, numbers, x}), 0, 0, -1);
}

/// What a segment without elements holds. The ends of the floats are finite here.
ValueId empty_segment(Builder& b, ElementType type, ScatterMode mode) {
  if (mode != ScatterMode::min && mode != ScatterMode::max) return scalar(b, type, mode == ScatterMode::mul ? 1 : 0);
  if (!is_float(type)) return b.constant(mode == ScatterMode::min ? highest_value(type) : lowest_value(type));
  const double highest = type == ElementType::f64    ? std::numeric_limits<double>::max()
                         : type == ElementType::f32  ? std::numeric_limits<float>::max()
                         : type == ElementType::bf16 ? 0x1.FEp127
                                                     : 65504;
  return scalar(b, type, mode == ScatterMode::min ? highest : -highest);
}

ValueIds unsorted_segments(Call& n, ScatterMode mode) {
  return {segments(n.b, n[0], n[1], n[2], mode, empty_segment(n.b, n.b.element(n[0]), mode))};
}

ValueIds sorted_segment_sum(Call& n) {
  Builder& b = n.b;
  const ValueId last =
      reduce(b, Reduce::Function::max, concat(b, {integers(b, {-1}), as_indices(b, n[1])}, 0), {0}, true);
  return {segments(b, n[0], n[1], add(b, last, integers(b, {1})), ScatterMode::add, scalar_like(b, n[0], 0))};
}

/// For each element of a matrix, its column less its row.
ValueId diagonal_numbers(Builder& b, ValueId rows, ValueId columns) {
  return sub(b, positions(b, columns), unsqueeze(b, positions(b, rows), {1}));
}

ValueIds band_part(Call& n) {
  Builder& b = n.b;
  const ValueId diagonal = diagonal_numbers(b, size_of_axis(b, n[0], -2), size_of_axis(b, n[0], -1));
  const auto within = [&](ValueId distance, ValueId given_limit) {
    const ValueId limit = as_list(b, given_limit);
    return binary(b, B::logical_or, binary(b, B::less, limit, integers(b, {0})),
                  binary(b, B::less_or_equal, distance, limit));
  };
  const ValueId inside =
      binary(b, B::logical_and, within(unary(b, Unary::Function::neg, diagonal), n[1]), within(diagonal, n[2]));
  return {where(b, inside, n[0], scalar_like(b, n[0], 0))};
}

/// The later versions can also address diagonals other than the main one, in input `offset_input`.
void require_main_diagonal(Call& n, size_t offset_input) {
  if (n.optional(offset_input) && known_integers(n.b, n[offset_input], "diagonal") != Ints{0}) {
    throw Unsupported("only the main diagonal is supported");
  }
}

ValueIds diagonal_matrix(Call& n) {
  Builder& b = n.b;
  require_main_diagonal(n, 1);
  if (n.optional(2) && (known_integer(b, n[2], "row count") != -1 || known_integer(b, n[3], "column count") != -1)) {
    throw Unsupported("only a square result is supported");
  }
  const ValueId size = size_of_axis(b, n[0], -1);
  const ValueId on_diagonal = binary(b, B::equal, diagonal_numbers(b, size, size), integers(b, {0}));
  return {where(b, on_diagonal, unsqueeze(b, n[0], {-1}), n.optional(4) ? n[4] : scalar_like(b, n[0], 0))};
}

ValueIds set_diagonal(Call& n) {
  Builder& b = n.b;
  require_main_diagonal(n, 2);
  const ValueId rows = size_of_axis(b, n[0], -2);
  const ValueId on_diagonal =
      binary(b, B::equal, diagonal_numbers(b, rows, size_of_axis(b, n[0], -1)), integers(b, {0}));
  const ValueId entry = binary(b, B::min, positions(b, rows), sub(b, size_of_axis(b, n[1], -1), integers(b, {1})));
  return {where(b, on_diagonal, unsqueeze(b, gather(b, n[1], entry, -1), {-1}), n[0])};
}

/// The start is moved back as far as it takes for the update to fit.
ValueIds update_slice(Call& n) {
  Builder& b = n.b;
  const size_t rank = b.rank(n[1]);
  if (rank == 0) return {n[1]};
  const ValueId sizes = shape_of(b, n[1]);
  const ValueId start = clamp(b, as_list(b, n[2]), integers(b, {0}), sub(b, shape_of(b, n[0]), sizes));
  ValueIds coordinates;
  for (int64_t axis = 0; axis < static_cast<int64_t>(rank); ++axis) {
    const ValueId steps = lay_along(b, positions(b, list_element(b, sizes, axis)), axis, rank);
    coordinates.push_back(unsqueeze(b, b.emit(Expand{}, {steps, sizes}), {-1}));
  }
  return b.emit_all(ScatterND{}, {n[0], add(b, concat(b, coordinates, -1), start), n[1]});
}

constexpr Entry kIndexingOps[] = {
    {"Gather GatherV2", gather_slices},
    {"GatherNd", [](Call& n) { return n.b.emit_all(GatherND{}, {n[0], as_indices(n.b, n[1])}); }},
    {"OneHot", [](Call& n) { return ValueIds{one_hot(n.b, n[0], n[1], n[3], n[2], n.integer("axis", -1))}; }},
    {"Where", [](Call& n) { return ValueIds{transpose(n.b, n.b.emit(NonZero{}, {n[0]}), {1, 0})}; }},
    {"ScatterNd", scatter_into_zeros},
    {"TensorScatterUpdate", [](Call& n) { return scatter_into(n, ScatterMode::replace); }},
    {"TensorScatterAdd", [](Call& n) { return scatter_into(n, ScatterMode::add); }},
    {"TensorScatterMin", [](Call& n) { return scatter_into(n, ScatterMode::min); }},
    {"TensorScatterMax", [](Call& n) { return scatter_into(n, ScatterMode::max); }},
    {"SparseToDense", sparse_to_dense},
    {"SegmentSum", sorted_segment_sum},
    {"UnsortedSegmentSum", [](Call& n) { return unsorted_segments(n, ScatterMode::add); }},
    {"UnsortedSegmentProd", [](Call& n) { return unsorted_segments(n, ScatterMode::mul); }},
    {"UnsortedSegmentMin", [](Call& n) { return unsorted_segments(n, ScatterMode::min); }},
    {"UnsortedSegmentMax", [](Call& n) { return unsorted_segments(n, ScatterMode::max); }},
    {"ReverseSequence",
     [](Call& n) {
       return ValueIds{reverse_sequence(n.b, n[0], n[1], n.integer("batch_dim", 0), n.integer("seq_dim", 0))};
     }},
    {"MatrixBandPart", band_part},
    {"MatrixDiag MatrixDiagV2 MatrixDiagV3", diagonal_matrix},
    {"MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3", set_diagonal},
    {"XlaDynamicUpdateSlice", update_slice},
};

}  // namespace

Table indexing_ops() { return kIndexingOps; }

}  // namespace brink::formats::tf_ops
