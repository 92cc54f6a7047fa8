#include "ops/quantized/composite.h"

#include "graph/evaluate.h"
#include "ops/build.h"
#include "ops/checks.h"

namespace brink::ops {

ValueId Composite::spell_out(Builder& b, const ValueIds& inputs) const {
  const ValueId x = inputs.at(0);
  if (function == Function::squared_difference) {
    const ValueId difference = sub(b, x, inputs.at(1));
    return mul(b, difference, difference);
  }
  if (function == Function::reciprocal_sqrt) {
    return unary(b, Unary::Function::reciprocal, unary(b, Unary::Function::sqrt, x));
  }
  const ValueId length = reduce(b, Reduce::Function::l2, x, {-1}, true);
  return div(b, x, binary(b, Binary::Function::max, length, scalar_like(b, length, 1e-6)));
}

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
  Graph graph;
  Builder b(graph);
  ValueIds inputs;
  for (size_t i = 0; i < in.size(); ++i) inputs.push_back(b.constant(in[i]));
  graph.add_output("y", spell_out(b, inputs));
  out.set(0, brink::evaluate(graph, {})[0]);
}

}  // namespace brink::ops
