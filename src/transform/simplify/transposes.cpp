#include <algorithm>

#include "ops/build.h"
#include "ops/cast.h"
#include "ops/quantize_linear.h"
#include "ops/reshape.h"
#include "ops/shape_of.h"
#include "ops/transpose.h"
#include "transform/simplify/matching.h"
#include "transform/simplify/permute.h"
#include "transform/simplify/rules.h"

namespace brink::simplification {
namespace {

/// The axes whose size is not 1.
Ints long_axes(const Shape& shape) {
  Ints axes = first_integers(shape.rank());
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  return axes;
}

/// Whether `node` only drops or inserts axes of size 1, and goes to a lower rank or a higher one as asked.
bool changes_unit_axes(const Graph& graph, const Node& node, bool to_lower_rank) {
  if (!ops::only_reshapes(node.op)) return false;
  const Shape& from = graph.shape(node.inputs[0]);
  const Shape& to = graph.shape(node.outputs[0]);
  if (!from.is_ranked() || !to.is_ranked() || from.rank() == to.rank()) return false;
  return (to.rank() < from.rank()) == to_lower_rank &&
         permuted(from.dims(), long_axes(from)) == permuted(to.dims(), long_axes(to));
}

/// x as `target`, which differs from its shape only in axes of size 1.
ValueId with_unit_axes_of(Builder& b, ValueId x, const Shape& target) {
  const Shape& from = b.shape(x);
  Ints dropped;
  Ints inserted;
  for (size_t i = 0, j = 0; i < from.rank() || j < target.rank();) {
    const bool unit_from = i < from.rank() && from[i] == 1;
    const bool unit_to = j < target.rank() && target[j] == 1;
    if (unit_from && !unit_to) {
      dropped.push_back(static_cast<int64_t>(i++));
    } else if (unit_to && !unit_from) {
      inserted.push_back(static_cast<int64_t>(j++));
    } else {
      ++i;
      ++j;
    }
  }
  return ops::unsqueeze(b, ops::squeeze(b, x, dropped), inserted);
}

/// The permutation that moves the long axes of `other` as `permutation` moves those of `shape`, and no axis of size 1.
Ints alike_permutation(const Shape& shape, const Ints& permutation, const Shape& other) {
  const Ints own = long_axes(shape);
  const Ints places = long_axes(other);
  Ints result = first_integers(other.rank());
  auto place = places.begin();
  for (const int64_t axis : permutation) {
    if (shape[axis] != 1) result[*place++] = places[std::find(own.begin(), own.end(), axis) - own.begin()];
  }
  return result;
}

/// Transpose(Unsqueeze(x)) to Unsqueeze(Transpose(x)).
ValueIds hoist_over_unit_axes(Patch& patch, const ops::Transpose& transpose) {
  const Node* earlier = patch.graph().producer(patch.input(0));
  if (earlier == nullptr || !changes_unit_axes(patch.graph(), *earlier, false)) return {};
  const ValueId x = earlier->inputs[0];
  if (patch.uses(patch.input(0)) == 1) patch.absorb(*earlier);
  const Ints permutation = alike_permutation(patch.shape(patch.input(0)), transpose.permutation, patch.shape(x));
  return {with_unit_axes_of(patch, ops::transpose(patch, x, permutation), patch.shape(patch.output()))};
}

/// Squeeze(Transpose(x)) to Transpose(Squeeze(x)).
ValueIds sink_below_unit_axes(Patch& patch) {
  const auto transpose = patch.sole_producer<ops::Transpose>(patch.input(0));
  if (!transpose || !changes_unit_axes(patch.graph(), patch.node(), true)) return {};
  const ValueId x = transpose.input(0);
  if (!patch.shape(x).is_ranked()) return {};
  const Shape& result = patch.shape(patch.output());
  const Ints permutation = alike_permutation(patch.shape(x), transpose.op->permutation, result);
  const Shape squeezed = permuted(result.dims(), inverse_permutation(permutation));
  patch.absorb(*transpose.node);
  return {ops::transpose(patch, with_unit_axes_of(patch, x, squeezed), permutation)};
}

/// Whether the result is never larger than the data, so that a Transpose costs no more after the node than before.
bool is_worth_sinking_through(const Op& op) {
  return op.is<ops::Unary>() || op.is<ops::Binary>() || op.is<ops::Cast>() || op.is<ops::Reduce>() ||
         op.is<ops::ArgReduce>() || op.is<ops::QuantizeLinear>() || op.is<ops::DequantizeLinear>();
}

}  // namespace

ValueIds merge_transposes(Patch& patch) {
  const auto transpose = current<ops::Transpose>(patch);
  if (!transpose) return {};
  const Ints& permutation = transpose.op->permutation;
  if (is_identity_permutation(permutation)) return {patch.input(0)};
  const auto earlier = patch.producer<ops::Transpose>(patch.input(0));
  if (!earlier) {
    patch.carry_names(patch.output(), patch.input(0), permutation);
    return {};
  }
  patch.carry_names(patch.input(0), earlier.input(0), earlier.op->permutation);
  if (patch.uses(patch.input(0)) == 1) patch.absorb(*earlier.node);
  return {ops::transpose(patch, earlier.input(0), permuted(earlier.op->permutation, permutation))};
}

ValueIds read_shape_before_transpose(Patch& patch) {
  const auto transpose =
      current<ops::ShapeOf>(patch) ? patch.producer<ops::Transpose>(patch.input(0)) : Match<ops::Transpose>{};
  if (!transpose) return {};
  return {
      ops::gather(patch, ops::shape_of(patch, transpose.input(0)), ops::integers(patch, transpose.op->permutation))};
}

ValueIds lower_transpose_rank(Patch& patch) {
  const auto transpose = current<ops::Transpose>(patch);
  return transpose ? hoist_over_unit_axes(patch, *transpose.op) : sink_below_unit_axes(patch);
}

ValueIds sink_transpose(Patch& patch) {
  const Node& node = patch.node();
  if (!is_worth_sinking_through(node.op)) return {};
  const auto binary = with_constant(patch.graph(), current<ops::Binary>(patch));
  if (node.op.is<ops::Binary>() && !binary) return {};
  const size_t data = binary && binary->constant_first ? 1 : 0;
  const auto transpose = patch.sole_producer<ops::Transpose>(patch.input(data));
  // One on a model's input is where it belongs.
  if (!transpose || patch.graph().producer(transpose.input(0)) == nullptr) return {};
  if (!patch.shape(transpose.input(0)).is_ranked() || data_input_count(patch.graph(), node) == 0) return {};

  const Ints permutation = inverse_permutation(transpose.op->permutation);
  patch.carry_names(patch.input(data), transpose.input(0), transpose.op->permutation);
  ValueIds inputs = node.inputs;
  inputs[data] = transpose.input(0);
  if (binary) inputs[1 - data] = permuted_operand(patch, inputs[1 - data], permutation);
  const Ints undo = inverse_permutation(output_permutation(patch.graph(), node, permutation));
  const ValueId moved = emit_permuted(patch, node.op, std::move(inputs), permutation)[0];
  patch.set_origins(transpose.node->origins);
  return {ops::transpose(patch, moved, undo)};
}

ValueIds transpose_to_reshape(Patch& patch) {
  const auto transpose = current<ops::Transpose>(patch);
  const ValueId x = patch.input(0);
  if (!transpose || !patch.shape(x).is_ranked() || !moves_no_element(patch.shape(x), transpose.op->permutation))
    return {};
  return {with_unit_axes_of(patch, x, patch.shape(patch.output()))};
}

}  // namespace brink::simplification
