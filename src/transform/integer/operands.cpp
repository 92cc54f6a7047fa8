#include <algorithm>
#include <cmath>

#include "graph/operators/quantization.h"
#include "ops/elementwise/unary.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/quantized/scale_limits.h"
#include "transform/integer/fusion.h"

namespace brink::integer {

Dequantized dequantized_from(const Graph& graph, ValueId value) {
  const Node* node = value ? graph.producer(value) : nullptr;
  if (node == nullptr || !node->op.is<ops::DequantizeLinear>()) return {};
  const ValueId integers = node->inputs[0];
  ops::QuantizationPtr quantization = ops::quantization_of(graph, *node);
  if (quantization && !ops::suits_integer_arithmetic(*quantization, graph.constant(integers) != nullptr)) return {};
  return {node, integers, std::move(quantization)};
}

Dequantized activation_from(const Graph& graph, ValueId value) {
  const Dequantized found = dequantized_from(graph, value);
  return found && found.is_per_tensor() && is_short_integer(graph.element(found.integers)) ? found : Dequantized{};
}

bool is_short_integer(ElementType type) {
  return !is_float(type) && type != ElementType::boolean && size_of(type) <= sizeof(std::int16_t);
}

ValueId broadcast_scales(Builder& b, const Quantization& quantization, size_t rank) {
  Ints sizes(rank, 1);
  sizes[quantization.axis] = std::ssize(quantization.scales);
  return b.constant(Tensor::of(sizes, quantization.scales));
}

Tensor known_reals(const Graph& graph, ValueId value) {
  if (const Tensor* constant = graph.constant(value)) return *constant;
  const Dequantized stored = dequantized_from(graph, value);
  const Tensor* integers = stored ? graph.constant(stored.integers) : nullptr;
  return integers != nullptr ? ops::dequantized(*integers, *stored.quantization) : Tensor();
}

std::optional<std::pair<double, double>> clip_bounds(const Op& op) {
  const auto* unary = op.as<ops::Unary>();
  if (unary == nullptr) return std::nullopt;
  if (unary->function == ops::Unary::Function::relu) return std::pair(0.0, HUGE_VAL);
  if (unary->function != ops::Unary::Function::clip || !(unary->alpha <= unary->beta)) return std::nullopt;
  return std::pair<double, double>(unary->alpha, unary->beta);
}

Origins joined(Origins first, const Origins& more) {
  for (const Origin& origin : more) {
    if (std::find(first.begin(), first.end(), origin) == first.end()) first.push_back(origin);
  }
  return first;
}

Origins origins_with_operands(const Patch& patch, const Node& main) {
  Origins origins = main.origins;
  for (const ValueId input : main.inputs) {
    const auto operand = patch.sole_producer<ops::DequantizeLinear>(input);
    if (operand) origins = joined(std::move(origins), operand.node->origins);
  }
  return origins;
}

}  // namespace brink::integer
