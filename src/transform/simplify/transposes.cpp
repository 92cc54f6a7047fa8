#include <algorithm>

#include "graph/operators/build.h"
#include "ops/elementwise/cast.h"
#include "ops/movement/shape_of.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/vision/resize.h"
#include "transform/simplify/matching.h"
#include "transform/simplify/permute.h"
#include "transform/simplify/rules.h"

namespace brink::simplification {
namespace {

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

ValueIds resize_on_last_axes(Patch& patch) {
  const auto resize = current<ops::Resize>(patch);
  if (!resize || data_input_count(patch.graph(), patch.node()) == 0 || patch.rank(patch.output()) < 4) return {};
  const auto is_kept = [&](int64_t axis) { return resize.op->carried_axis(patch.inputs(), 0, axis).has_value(); };
  Ints permutation = first_integers(patch.rank(patch.output()));
  const bool is_plain = resize.op->mode != ops::Resize::Mode::cubic && !resize.op->antialias;
  if (is_kept(0) && (is_kept(1) || (is_plain && permutation.size() == 4 && is_kept(3)))) return {};
  if (std::stable_partition(permutation.begin(), permutation.end(), is_kept) - permutation.begin() < 2) return {};

  ValueIds inputs = patch.node().inputs;
  inputs[0] = ops::transpose(patch, inputs[0], permutation);
  const ValueId moved = emit_permuted(patch, patch.node().op, std::move(inputs), permutation)[0];
  return {ops::transpose(patch, moved, inverse_permutation(permutation))};
}

}  // namespace brink::simplification
