// Operators that work element by element.
#include "execute/gpu/bind/bind.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/where.h"
#include "ops/quantized/quantize_linear.h"

namespace brink::gpu {
namespace {

/// In the order of the largest input that is computed, so that no layout changes here.
View elementwise_output(GpuBinder& binder, const Step& step) {
  const Ints shape = binder.shape(step.result());
  Order order = row_major(shape.size());
  int64_t largest = 0;
  for (const ValueId input : step.node().inputs) {
    if (!input || binder.constant(input) != nullptr) continue;
    const View x = binder.view(input);
    if (x.size() > largest) order = x.shape == shape ? x.order() : row_major(shape.size());
    largest = std::max(largest, x.size());
  }
  return binder.output(step.result(), order);
}

void bind_to_scalar(GpuBinder& binder, const Step& step, ScalarCall call) {
  const View y = elementwise_output(binder, step);
  for (const ValueId input : step.node().inputs) call.operands.push_back(binder.beside(step, y, input));
  launch_scalar(binder, call, y);
}

bool is_real_to_real(FactTable facts, const Node& node) {
  return is_real(facts.element(node.inputs[0])) && is_real(facts.element(node.outputs[0]));
}

void bind_unary(GpuBinder& binder, const Step& step, const ops::Unary& op) {
  if (!is_real_to_real(binder, step.node())) return bind_to_scalar(binder, step, {.unary = op});
  const View x = binder.view(step.input(0));
  launch_map(binder, parameters::kFirstOperand, x, x, {.activation = op}, elementwise_output(binder, step));
}

void bind_binary(GpuBinder& binder, const Step& step, const ops::Binary& op) {
  using namespace parameters;
  const auto function = static_cast<int>(op.function);
  if (!is_real_to_real(binder, step.node())) {
    const bool divides = function == kDiv || function == kMod || function == kFmod;
    return bind_to_scalar(binder, step, {function, {}, {}, divides ? "an integer is divided by zero" : nullptr});
  }
  // An exponent may be an integer.
  View b = binder.view(step.input(1));
  const bool is_converted = b.type != binder.real();
  if (is_converted) b = binder.reordered(b, b.order(), binder.real());
  const View y = elementwise_output(binder, step);
  launch_map(binder, function, binder.beside(step, y, step.input(0)),
             is_converted ? b.broadcast_to(y.shape) : binder.beside(step, y, step.input(1)),
             epilogue_of(binder, step, y), y);
}

void bind_where(GpuBinder& binder, const Step& step, const ops::Where&) {
  bind_to_scalar(binder, step, {parameters::kWhere});
}

void bind_cast(GpuBinder& binder, const Step& step, const ops::Cast&) {
  const View x = binder.view(step.input(0));
  if (x.type == binder.stored_type(step.result())) return binder.relabel(step.node(), 0, x);
  launch_scalar(binder, {.operands = {x}}, elementwise_output(binder, step));
}

template <class Linear, int kFunction>
void bind_quantization(GpuBinder& binder, const Step& step, const Linear& op) {
  const View y = elementwise_output(binder, step);
  ScalarCall call{.function = kFunction, .operands = {binder.view(step.input(0))}};
  for (const ValueId input : {step.input(1), step.input(2)}) {
    // A scale keeps all its digits, whatever else is stored as f16.
    const View parameter =
        input ? binder.exact_view(input) : View{binder.zeros(size_of(ElementType::i32)), ElementType::i32};
    Ints shape(y.rank(), 1);
    if (parameter.size() != 1) shape[op.axis.in(y.rank())] = parameter.size();
    call.operands.push_back(parameter.reshaped(shape).value().broadcast_to(y.shape));
  }
  launch_scalar(binder, call, y);
}

}  // namespace

bool bind_arithmetic(GpuBinder& binder, const Step& step) {
  return bind_as(binder, step, bind_unary) || bind_as(binder, step, bind_binary) || bind_as(binder, step, bind_where) ||
         bind_as(binder, step, bind_cast) ||
         bind_as(binder, step, bind_quantization<ops::QuantizeLinear, parameters::kQuantize>) ||
         bind_as(binder, step, bind_quantization<ops::DequantizeLinear, parameters::kDequantize>);
}

}  // namespace brink::gpu
