#include "transform/simplify/permute.h"

#include "graph/operators/build.h"
#include "ops/core/axis_permutation.h"

namespace brink::simplification {

size_t data_input_count(const Graph& graph, const Node& node) {
  const Inputs in = graph.facts(node.inputs);
  return in.all_ranked() && graph.facts(node.outputs).all_ranked() ? node.op.permutable_inputs(in) : 0;
}

size_t layout_rank(const Graph& graph, const Node& node) {
  return std::max(graph.shape(node.inputs[0]).rank(), graph.shape(node.outputs[0]).rank());
}

bool fits_any_layout(const Graph& graph, ValueId operand, size_t rank) {
  const Shape& shape = graph.shape(operand);
  return (shape.rank() < rank || graph.constant(operand) != nullptr) && shape.element_count() == 1;
}

Ints output_permutation(const Graph& graph, const Node& node, const Ints& permutation) {
  if (graph.shape(node.outputs[0]).rank() == permutation.size()) return permutation;
  Ints kept;
  for (const int64_t axis : permutation) {
    const auto carried = node.op.carried_axis(graph.facts(node.inputs), 0, axis);
    if (carried) kept.push_back(static_cast<int64_t>(*carried));
  }
  return kept;
}

ValueId permuted_operand(Builder& b, ValueId operand, const Ints& permutation) {
  if (fits_any_layout(b.graph(), operand, permutation.size())) return operand;
  const Ints leading = first_integers(permutation.size() - b.rank(operand));
  return ops::transpose(b, ops::unsqueeze(b, operand, leading), permutation);
}

ValueIds emit_permuted(Builder& b, const Op& op, ValueIds inputs, const Ints& permutation) {
  AxisPermutation axes(b.graph().facts(inputs), permutation);
  const Op moved = op.with_permuted_axes(axes);
  for (const auto& [input, constant, order] : axes.changes()) {
    inputs.resize(std::max(inputs.size(), input + 1));
    inputs[input] = constant ? b.constant(constant) : ops::gather(b, inputs[input], ops::integers(b, order));
  }
  return b.emit_all(moved, std::move(inputs));
}

}  // namespace brink::simplification
