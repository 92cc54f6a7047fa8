#include <algorithm>

#include "graph/operators/build.h"
#include "graph/operators/quantization.h"
#include "graph/rewrite.h"
#include "ops/layers/matmul.h"
#include "ops/movement/reshape.h"
#include "ops/quantized/composite.h"
#include "ops/quantized/quantized.h"
#include "transform/integer/bodies.h"
#include "transform/integer/integer.h"

namespace brink {
namespace {

bool is_expandable(const Op& op) {
  const auto* wrapper = op.as<ops::Quantized>();
  return wrapper != nullptr && wrapper->to != ElementType::i32;
}

/// The fused activation in floats, unless quantising clamps as tightly.
ValueId with_activation(Builder& b, const ops::Quantized& op, ValueId y) {
  const auto [low, high] = op.range();
  const auto real = [&](double level, double end_of_type, float open_end) {
    if (level == end_of_type) return open_end;
    if (!op.output) return static_cast<float>(level);
    return static_cast<float>(level - static_cast<double>(op.output->zero_points[0])) * op.output->scales[0];
  };
  constexpr float kOpen = std::numeric_limits<float>::infinity();
  const float from = real(low, ops::lowest_level(op.to), -kOpen);
  const float to = real(high, ops::highest_level(op.to), kOpen);
  if (from == -kOpen && to == kOpen) return y;
  return from == 0 && to == kOpen ? ops::unary(b, ops::Unary::Function::relu, y)
                                  : ops::unary(b, ops::Unary::Function::clip, y, from, to);
}

ValueId real_operand(Patch& patch, ValueId x, const ops::QuantizationPtr& quantization) {
  if (!x || !quantization) return x;
  // No format dequantises i64, which TFLite keeps the biases of 16-bit models in.
  const Tensor* constant = patch.constant_value(x);
  if (constant != nullptr && constant->type() == ElementType::i64) {
    return patch.constant(ops::dequantized(*constant, *quantization));
  }
  return ops::dequantize(patch, x, quantization);
}

ValueIds expand_node(Patch& patch) {
  if (!is_expandable(patch.node().op)) return {};
  const auto& op = *patch.node().op.as<ops::Quantized>();
  ValueIds inputs = patch.node().inputs;
  for (size_t i = 0; i < std::min(inputs.size(), op.inputs.size()); ++i) {
    inputs[i] = real_operand(patch, inputs[i], op.inputs[i]);
  }
  ValueId y = inputs[0];
  if (op.op.is<ops::MatMul>() && patch.input(2)) {
    y = ops::add(patch, patch.emit(op.op, {inputs[0], inputs[1]}), inputs[2]);
  } else if (op.op.is<ops::MatMul>()) {
    y = patch.emit(op.op, {inputs[0], inputs[1]});
  } else if (const auto* composite = op.op.as<ops::Composite>()) {
    y = spell_out(patch, *composite, inputs);
  } else if (!op.op.is<ops::Identity>()) {
    y = patch.emit(op.op, inputs);
  }
  y = with_activation(patch, op, y);
  return {op.output ? ops::quantize(patch, y, op.output, op.to) : y};
}

}  // namespace

Graph expand_quantized(Graph graph) {
  if (!integer::contains(graph, is_expandable)) return graph;
  const Rule rules[] = {expand_node, [](Patch& patch) { return integer::map_bodies(patch, expand_quantized); }};
  return rewrite(std::move(graph), rules, {.most_rounds = 1});
}

Graph expand_quantized_where(Graph graph, const std::function<bool(const Graph&, const Node&)>& is_chosen) {
  const Rule rules[] = {
      [&](Patch& patch) { return is_chosen(patch.graph(), patch.node()) ? expand_node(patch) : ValueIds{}; }};
  return rewrite(std::move(graph), rules, {.most_rounds = 1});
}

}  // namespace brink
