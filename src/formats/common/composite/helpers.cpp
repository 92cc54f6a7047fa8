#include "formats/common/composite/helpers.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "graph/copier.h"
#include "graph/evaluate.h"
#include "graph/operators/control_flow.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/range.h"
#include "ops/movement/expand.h"

namespace brink::formats {

using namespace ops;
using enum ElementType;

Tensor value_ahead_of_time(const Graph& graph, ValueId value) {
  std::vector<bool> needed(graph.nodes().size());
  for (ValueIds pending{value}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    if (!next || graph.constant(next) != nullptr) continue;
    const auto producer = graph.value(next).producer;
    if (!producer || draws_random_numbers(graph.nodes()[*producer].op)) return {};
    if (needed[*producer]) continue;
    needed[*producer] = true;
    pending.insert(pending.end(), graph.nodes()[*producer].inputs.begin(), graph.nodes()[*producer].inputs.end());
  }
  Graph part;
  Copier copier(graph, part);
  for (size_t i = 0; i < needed.size(); ++i) {
    if (needed[i]) copier.copy(graph.nodes()[i]);
  }
  part.add_output("", copier(value));
  return evaluate(part, {})[0];
}

ValueId as_scalar(Builder& b, ValueId x) {
  return b.shape(x).is_ranked() && b.rank(x) == 0 ? x : reshape(b, x, Ints{});
}

ValueId extent(Builder& b, ValueId x, int64_t axis) {
  return gather(b, shape_of(b, x), scalar(b, i64, static_cast<double>(axis)));
}

ValueId count_up(Builder& b, ValueId count) {
  return b.emit(Range{}, {scalar(b, i64, 0), cast(b, as_scalar(b, count), i64), scalar(b, i64, 1)});
}

ValueId lay_along(Builder& b, ValueId list, size_t axis, size_t rank) {
  Ints others = first_integers(rank);
  erase(others, static_cast<int64_t>(axis));
  return unsqueeze(b, list, others);
}

ValueId count_along(Builder& b, ValueId count, size_t axis, size_t rank) {
  return lay_along(b, count_up(b, count), axis, rank);
}

ValueId axes_from(Builder& b, ValueId x, int64_t first) {
  const ValueId all =
      b.shape(x).is_ranked() ? integers(b, first_integers(b.rank(x))) : count_up(b, extent(b, shape_of(b, x), 0));
  const ValueId axes = slice(b, all, 0, first, INT64_MAX);
  return b.constant_value(axes) != nullptr ? b.constant(*b.constant_value(axes)) : axes;
}

ValueId scaled(Builder& b, ValueId x, double factor) {
  if (!is_float(b.element(x)) && factor != std::trunc(factor)) {
    throw Unsupported("brink does not scale integers by {}", factor);
  }
  return factor == 1 ? x : mul(b, x, scalar_like(b, x, factor));
}

ValueId transpose_matrices(Builder& b, ValueId x) {
  Ints order = first_integers(b.rank(x));
  if (order.size() >= 2) std::iter_swap(order.end() - 1, order.end() - 2);
  return transpose(b, x, order);
}

ValueId one_hot(Builder& b, ValueId indices, ValueId depth, ValueId off, ValueId on, int64_t axis) {
  // Broadcasting needs only the number of axes that follow the new one.
  const size_t following = axis == -1 ? 0 : b.rank(indices) - Axis(axis).in(b.rank(indices) + 1);
  const ValueId positions = count_along(b, depth, 0, following + 1);
  return where(b, binary(b, Binary::Function::equal, unsqueeze(b, cast(b, indices, i64), {axis}), positions), on, off);
}

ValueId reverse_sequence(Builder& b, ValueId x, ValueId lengths, Axis batch_axis, Axis time_axis) {
  const size_t rank = b.rank(x);
  const size_t time = time_axis.in(rank);
  const ValueId steps = count_along(b, extent(b, x, static_cast<int64_t>(time)), time, rank);
  const ValueId ends = lay_along(b, cast(b, lengths, i64), batch_axis.in(rank), rank);
  const ValueId mirrored = sub(b, sub(b, ends, scalar(b, i64, 1)), steps);
  const ValueId sources = where(b, binary(b, Binary::Function::less, steps, ends), mirrored, steps);
  return b.emit(GatherElements{time_axis}, {x, b.emit(Expand{}, {sources, shape_of(b, x)})});
}

}  // namespace brink::formats
