#include "graph/operators/quantization.h"

#include "graph/operators/build.h"
#include "ops/quantized/quantize_linear.h"

namespace brink::ops {

ValueId dequantize(Builder& b, ValueId integers, const QuantizationPtr& quantization) {
  return b.emit(DequantizeLinear{axis_of(*quantization)},
                {integers, b.constant(scale_tensor(*quantization)),
                 b.constant(zero_point_tensor(*quantization, b.element(integers)))});
}

ValueId quantize(Builder& b, ValueId reals, const QuantizationPtr& quantization, ElementType to) {
  const ValueId integers =
      b.emit(QuantizeLinear{.axis = axis_of(*quantization), .to = to},
             {reals, b.constant(scale_tensor(*quantization)), b.constant(zero_point_tensor(*quantization, to))});
  b.graph().set_quantization(integers, quantization);
  return integers;
}

ValueId emit_quantized(Builder& b, const Quantized& op, ValueIds inputs) {
  const ValueId y = b.emit(op, std::move(inputs));
  if (op.output && op.to != ElementType::i32) b.graph().set_quantization(y, op.output);
  return y;
}

ValueId spell_out(Builder& b, const Composite& op, const ValueIds& inputs) {
  const ValueId x = inputs.at(0);
  if (op.function == Composite::Function::squared_difference) {
    const ValueId difference = sub(b, x, inputs.at(1));
    return mul(b, difference, difference);
  }
  if (op.function == Composite::Function::reciprocal_sqrt) {
    return unary(b, Unary::Function::reciprocal, unary(b, Unary::Function::sqrt, x));
  }
  const ValueId length = reduce(b, Reduce::Function::l2, x, {-1}, true);
  return div(b, x, binary(b, Binary::Function::max, length, scalar_like(b, length, Composite::kLeastLength)));
}

}  // namespace brink::ops
