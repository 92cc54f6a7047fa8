#include "devices/common/widen.h"

#include <algorithm>

#include "base/numbers.h"
#include "base/text.h"
#include "graph/evaluate.h"
#include "graph/operators/build.h"
#include "graph/operators/custom.h"
#include "graph/rewrite.h"
#include "ops/elementwise/cast.h"
#include "ops/quantized/quantize_linear.h"

namespace brink {
namespace {

bool is_narrow(ElementType type) { return type == ElementType::f16 || type == ElementType::bf16; }

bool has_narrow_input(const Graph& graph, const Node& node) {
  if (node.op.is<ops::Cast>() || node.op.is<ops::Custom>()) return false;
  return std::any_of(node.inputs.begin(), node.inputs.end(),
                     [&](ValueId input) { return input && is_narrow(graph.element(input)); });
}

bool dequantizes_weights(const Graph& graph, const Node& node) {
  return node.op.is<ops::DequantizeLinear>() && graph.facts(node.inputs).all_constant();
}

ValueIds dequantize_weights(Patch& patch) {
  if (!dequantizes_weights(patch.graph(), patch.node())) return {};
  std::vector<Tensor> inputs;
  for (const ValueId input : patch.node().inputs) inputs.push_back(*patch.constant_value(input));
  return {patch.constant(evaluate(patch.node(), inputs)[0])};
}

/// Runs the node in f32. Its results are narrowed again only for readers that need it: the casts that do so have no
/// origins, and later nodes look through them.
ValueIds widen_node(Patch& patch) {
  if (!has_narrow_input(patch.graph(), patch.node())) return {};
  Builder conversions(patch.graph());
  ValueIds inputs = patch.node().inputs;
  for (ValueId& input : inputs) {
    if (!input || !is_narrow(patch.element(input))) continue;
    const auto cast = patch.producer<ops::Cast>(input);
    if (const Tensor* tensor = patch.constant_value(input)) {
      input = patch.constant(converted(*tensor, ElementType::f32));
    } else {
      input = ops::cast(conversions, cast && cast.node->origins.empty() ? cast.input(0) : input, ElementType::f32);
    }
  }
  ValueIds outputs = patch.emit_all(patch.node().op, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    for (const SourceName& name : patch.graph().value(patch.output(i)).names) patch.graph().add_name(outputs[i], name);
    outputs[i] = ops::cast(conversions, outputs[i], patch.element(patch.output(i)));
  }
  return outputs;
}

}  // namespace

Graph widened(Graph graph) {
  const auto needs_it = [&](const Node& node) {
    return has_narrow_input(graph, node) || dequantizes_weights(graph, node);
  };
  if (std::none_of(graph.nodes().begin(), graph.nodes().end(), needs_it)) return graph;
  const Rule rules[] = {dequantize_weights, widen_node};
  return rewrite(std::move(graph), rules, {.most_rounds = 1});
}

}  // namespace brink
