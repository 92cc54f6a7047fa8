// Operators that work element by element.
#include "devices/gpu/lower/recipe.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/where.h"
#include "ops/quantized/quantize_linear.h"

namespace brink::gpu {
namespace {

/// In the order of the largest input that is computed, so that no layout changes here.
View elementwise_output(Lowering& l, const Fused& group) {
  const Ints shape = l.shape(group.result());
  Order order = row_major(shape.size());
  int64_t largest = 0;
  for (const ValueId input : group.node().inputs) {
    if (!input || l.graph().constant(input) != nullptr) continue;
    const View x = l.view(input);
    if (x.size() > largest) order = x.shape == shape ? x.order() : row_major(shape.size());
    largest = std::max(largest, x.size());
  }
  return l.output(group.result(), order);
}

void lower_to_scalar(Lowering& l, const Fused& group, ScalarCall call) {
  const View y = elementwise_output(l, group);
  for (const ValueId input : group.node().inputs) call.operands.push_back(l.beside(y, input));
  emit_scalar(l, call, y);
}

bool is_real_to_real(const Graph& graph, const Node& node) {
  return is_real(graph.element(node.inputs[0])) && is_real(graph.element(node.outputs[0]));
}

Objection unary_objection(const Graph& graph, const Node& node) {
  using enum ops::Unary::Function;
  if (is_real(graph.element(node.inputs[0]))) return std::nullopt;
  for (const auto exact : {abs, neg, sign, relu, clip, logical_not, bitwise_not, is_nan, is_inf}) {
    if (node.op.as<ops::Unary>()->function == exact) return std::nullopt;
  }
  return format("the GPU has no kernel for it on {}", graph.element(node.inputs[0]));
}

void lower_unary(Lowering& l, const Fused& group) {
  const auto& op = group.op<ops::Unary>();
  if (!is_real_to_real(l.graph(), group.node())) return lower_to_scalar(l, group, {.unary = op});
  const View x = l.view(group.input(0));
  emit_map(l, parameters::kFirstOperand, x, x, {.activation = op}, elementwise_output(l, group));
}

Objection binary_objection(const Graph& graph, const Node& node) {
  const ElementType type = graph.element(node.inputs[0]);
  if (node.op.as<ops::Binary>()->function != ops::Binary::Function::pow || is_real(type)) return std::nullopt;
  return format("the GPU has no kernel for it on {}", type);
}

std::optional<size_t> binary_room(const Graph& graph, const Node& node) {
  return is_real_to_real(graph, node) ? std::optional<size_t>(1) : std::nullopt;
}

void lower_binary(Lowering& l, const Fused& group) {
  using namespace parameters;
  const auto function = static_cast<int>(group.op<ops::Binary>().function);
  if (!is_real_to_real(l.graph(), group.node())) {
    const bool divides = function == kDiv || function == kMod || function == kFmod;
    return lower_to_scalar(l, group, {function, {}, {}, divides ? "an integer is divided by zero" : nullptr});
  }
  // An exponent may be an integer.
  View b = l.view(group.input(1));
  const bool is_converted = b.type != l.real();
  if (is_converted) b = l.reordered(b, b.order(), l.real());
  const View y = elementwise_output(l, group);
  emit_map(l, function, l.beside(y, group.input(0)),
           is_converted ? b.broadcast_to(y.shape) : l.beside(y, group.input(1)), l.epilogue_of(group, y), y);
}

void lower_where(Lowering& l, const Fused& group) { lower_to_scalar(l, group, {parameters::kWhere}); }

void lower_cast(Lowering& l, const Fused& group) {
  const View x = l.view(group.input(0));
  if (x.type == l.stored_type(group.result())) return l.relabel(group.node(), 0, x);
  emit_scalar(l, {.operands = {x}}, elementwise_output(l, group));
}

template <class Linear>
Objection quantization_objection(const Graph& graph, const Node& node) {
  const bool has_blocks = node.op.as<Linear>()->block_size != 0 && graph.shape(node.inputs[1]).element_count() != 1;
  return has_blocks ? Objection("the GPU has no kernel for scales by block") : std::nullopt;
}

template <class Linear, int kFunction>
void lower_quantization(Lowering& l, const Fused& group) {
  const View y = elementwise_output(l, group);
  ScalarCall call{.function = kFunction, .operands = {l.view(group.input(0))}};
  for (const ValueId input : {group.input(1), group.input(2)}) {
    // A scale keeps all its digits, whatever else is stored as f16.
    const Tensor* known = input ? l.graph().constant(input) : nullptr;
    const View parameter = known != nullptr ? l.constant(*known)
                           : input          ? l.view(input)
                                            : l.blank(ElementType::i32, {});
    Ints shape(y.rank(), 1);
    if (parameter.size() != 1) shape[group.op<Linear>().axis.in(y.rank())] = parameter.size();
    call.operands.push_back(parameter.reshaped(shape).value().broadcast_to(y.shape));
  }
  emit_scalar(l, call, y);
}

}  // namespace

Recipes arithmetic_recipes() {
  using ops::DequantizeLinear;
  using ops::QuantizeLinear;
  using enum Recipe::Types;
  return {
      {is<ops::Unary>, numbers, lower_unary, unary_objection},
      {is<ops::Binary>, numbers, lower_binary, binary_objection, binary_room},
      {is<ops::Where>, any, lower_where},
      {is<ops::Cast>, numbers, lower_cast},
      {is<QuantizeLinear>, reals, lower_quantization<QuantizeLinear, parameters::kQuantize>,
       quantization_objection<QuantizeLinear>},
      {is<DequantizeLinear>, numbers, lower_quantization<DequantizeLinear, parameters::kDequantize>,
       quantization_objection<DequantizeLinear>},
  };
}

}  // namespace brink::gpu
