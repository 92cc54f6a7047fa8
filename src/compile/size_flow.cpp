#include "compile/size_flow.h"

#include <algorithm>

#include "graph/operators/control_flow.h"
#include "ops/elementwise/assertion.h"
#include "ops/movement/shape_of.h"
#include "ops/quantized/decode_weights.h"
#include "ops/quantized/quantize_linear.h"

namespace brink {

SizeFlow::SizeFlow(const Graph& graph, const std::vector<bool>& size_inputs, bool computes_masks)
    : graph_(&graph), bases_(graph.value_count()), is_size_arithmetic_(graph.nodes().size()) {
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    bases_[graph.inputs()[i].value.index] = i < size_inputs.size() && size_inputs[i] ? Basis::sizes : Basis::data;
  }
  for (const State& state : graph.states()) bases_[state.read.index] = Basis::data;
  for (const Node& node : graph.nodes()) {
    const Basis basis = basis_of(node);
    for (const ValueId output : node.outputs) bases_[output.index] = basis;
  }

  // By value: whether binding needs its elements.
  std::vector<bool> is_needed(graph.value_count());
  for (size_t index = graph.nodes().size(); index-- > 0;) {
    const Node& node = graph.nodes()[index];
    if (node.outputs.empty() || has_known_results(graph, node)) continue;
    const bool is_bound = std::ranges::any_of(node.outputs, [&](ValueId output) { return is_needed[output.index]; }) ||
                          (basis(node.outputs[0]) == Basis::sizes && (!computes_masks || is_worth_binding(node)));
    is_size_arithmetic_[index] = is_bound;
    if (node.op.is<ops::ShapeOf>()) continue;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      if (input && (is_bound || (node.op.is_size_input(i) && basis(input) == Basis::sizes)))
        is_needed[input.index] = true;
    }
  }
}

Basis SizeFlow::basis_of(const Node& node) const {
  // What reads encoded weights is for a kernel, and not for binding.
  if (node.op.is<ops::DecodeWeights>()) return Basis::data;
  if (has_known_results(*graph_, node)) return Basis::constants;
  if (node.op.is<ops::ShapeOf>()) return Basis::sizes;
  if (reads(node, Basis::data) || !ops::bodies_of(node.op).empty()) return Basis::data;
  // It is not folded only so that the integers are kept.
  if (node.op.is<ops::DequantizeLinear>() && !reads(node, Basis::sizes)) return Basis::constants;
  if (!node.op.is_foldable()) return Basis::data;
  if (reads(node, Basis::sizes)) return Basis::sizes;
  return are_static(*graph_, node.outputs) ? Basis::constants : Basis::data;
}

bool SizeFlow::is_worth_binding(const Node& node) const {
  if (node.op.is<ops::ShapeOf>() || node.op.has_data_dependent_size() || waits(node)) return true;
  const TensorType& type = graph_->fact(node.outputs[0]).type;
  return !is_float(type.element) && type.shape.is_static() &&
         type.shape.element_count().value() <= kMostSymbolicElements;
}

bool SizeFlow::reads(const Node& node, Basis basis) const {
  return std::ranges::any_of(node.inputs, [&](ValueId input) { return input && bases_[input.index] == basis; });
}

bool SizeFlow::waits_for(const Node& node, size_t input) const {
  const ValueId value = node.inputs[input];
  return value && node.op.is_size_input(input) && !node.op.is<ops::Assertion>() && basis(value) != Basis::sizes &&
         graph_->constant(value) == nullptr && !are_static(*graph_, node.outputs);
}

bool SizeFlow::waits(const Node& node) const {
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    if (waits_for(node, input)) return true;
  }
  return false;
}

bool are_static(const Graph& graph, const ValueIds& values) {
  return std::ranges::all_of(values, [&](ValueId id) { return !id || graph.shape(id).is_static(); });
}

bool has_known_results(const Graph& graph, const Node& node) {
  return node.op.is<ops::DecodeWeights>() || (!node.outputs.empty() && graph.facts(node.outputs).all_constant());
}

}  // namespace brink
