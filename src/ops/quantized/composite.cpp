#include "ops/quantized/composite.h"

#include "base/numbers.h"
#include "ops/core/checks.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/reduction/reduce.h"

namespace brink::ops {

std::string_view Composite::name() const {
  if (function == Function::squared_difference) return "SquaredDifference";
  return function == Function::reciprocal_sqrt ? "Rsqrt" : "L2Normalization";
}

Shapes Composite::shapes(const Inputs& in) const {
  if (function == Function::unit_length) require_rank_from(in, 0, 1);
  return {function == Function::squared_difference ? broadcast(in.shape(0), in.shape(1)) : in.shape(0)};
}

std::optional<size_t> Composite::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  if (function == Function::squared_difference) return Binary{Binary::Function::sub}.carried_axis(in, input, axis);
  return axis_if(function == Function::reciprocal_sqrt || axis + 1 < in.rank(0), axis);
}

Dim Composite::flops(const Inputs&, const Shapes& out) const { return out[0].element_count() * 2; }

void Composite::evaluate(const Inputs& in, Outputs& out) const {
  const auto apply = [](const Op& op, const std::vector<Tensor>& inputs) { return op.evaluate(inputs)[0]; };
  const Tensor& x = in[0];
  if (function == Function::squared_difference) {
    const Tensor difference = apply(Binary{Binary::Function::sub}, {x, in[1]});
    out.set(0, apply(Binary{Binary::Function::mul}, {difference, difference}));
  } else if (function == Function::reciprocal_sqrt) {
    out.set(0, apply(Unary{Unary::Function::reciprocal}, {apply(Unary{Unary::Function::sqrt}, {x})}));
  } else {
    const Tensor length = apply(Reduce{Reduce::Function::l2}, {x, integer_list({-1})});
    const Tensor divisor = apply(Binary{Binary::Function::max}, {length, filled(x.type(), {}, kLeastLength)});
    out.set(0, apply(Binary{Binary::Function::div}, {x, divisor}));
  }
}

}  // namespace brink::ops
