#include "transform/weights/block_weights.h"

#include "graph/operators/build.h"
#include "ops/elementwise/cast.h"
#include "ops/indexing/gather.h"
#include "ops/layers/matmul.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/quantize_linear.h"
#include "transform/weights/narrow_weights.h"

namespace brink {
namespace {

bool dequantizes_blocks(const Graph& graph, const Node& node) {
  const auto* op = node.op.as<ops::DequantizeLinear>();
  return op != nullptr && op->block_size > 0 && graph.facts(std::span(node.inputs).subspan(1)).all_constant();
}

bool transposes_matrix(const Node& node) {
  const auto* op = node.op.as<ops::Transpose>();
  return op != nullptr && op->permutation == Ints{1, 0};
}

bool is_large_float(const Graph& graph, ValueId value) {
  const Tensor* constant = graph.constant(value);
  return constant != nullptr && is_float(constant->type()) && constant->size() >= kLeastNarrowElements;
}

/// The encoded weights that encode_blocks() has cast to the value; none if it is no such result.
ValueId before_cast(const Patch& patch, ValueId value) {
  const auto cast = patch.producer<ops::Cast>(value);
  return cast && cast.node->origins.empty() && is_encoded(patch.graph(), cast.input(0)) ? cast.input(0) : ValueId{};
}

}  // namespace

bool starts_direct_reading(const Graph& graph, const Node& node) {
  return dequantizes_blocks(graph, node) || (transposes_matrix(node) && is_large_float(graph, node.inputs[0]));
}

ValueIds encode_blocks(Patch& patch) {
  if (!dequantizes_blocks(patch.graph(), patch.node())) return {};
  const auto weights = encoded_result(patch.graph(), patch.node());
  if (!weights) return {};
  Builder conversions(patch.graph());
  return {ops::cast(conversions, emit_encoded(patch.graph(), *weights), patch.element(patch.output()))};
}

ValueIds multiply_by_untransposed(Patch& patch) {
  const auto* product = patch.node().op.as<ops::MatMul>();
  const Node* transpose = product != nullptr ? patch.graph().producer(patch.input(1)) : nullptr;
  if (transpose == nullptr || !transposes_matrix(*transpose)) return {};
  const ValueId weights = transpose->inputs[0];
  const bool is_shared = is_large_float(patch.graph(), weights) && patch.uses(weights) > 1;
  if (!is_shared && !is_encoded(patch.graph(), weights) && !before_cast(patch, weights)) return {};
  const ops::MatMul other{!product->transpose_b, product->rounding_block};
  if (!before_cast(patch, weights)) return {patch.emit(other, {patch.input(0), weights})};
  Builder conversions(patch.graph());
  const ValueId y =
      patch.emit(other, {ops::cast(conversions, patch.input(0), ElementType::f32), before_cast(patch, weights)});
  return {ops::cast(conversions, y, patch.element(patch.output()))};
}

ValueIds read_before_cast(Patch& patch) {
  const Op& op = patch.node().op;
  const bool is_product = op.is<ops::MatMul>();
  const ValueId weights = is_product || op.is<ops::Gather>() ? before_cast(patch, patch.input(is_product)) : ValueId{};
  if (!weights) return {};
  Builder conversions(patch.graph());
  const ValueIds inputs = is_product ? ValueIds{ops::cast(conversions, patch.input(0), ElementType::f32), weights}
                                     : ValueIds{weights, patch.input(1)};
  return {ops::cast(conversions, patch.emit(op, inputs), patch.element(patch.output()))};
}

}  // namespace brink
