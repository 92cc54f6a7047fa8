#include "devices/common/widen.h"

#include <algorithm>

#include "base/numbers.h"
#include "base/text.h"
#include "graph/evaluate.h"
#include "graph/operators/build.h"
#include "graph/operators/custom.h"
#include "graph/rewrite.h"
#include "ops/elementwise/cast.h"
#include "ops/quantized/decode_weights.h"
#include "ops/quantized/quantize_linear.h"
#include "transform/weights/narrow_weights.h"

namespace brink {
namespace {

bool is_narrow(ElementType type) { return type == ElementType::f16 || type == ElementType::bf16; }

bool has_narrow_input(const Graph& graph, const Node& node) {
  if (node.op.is<ops::Cast>() || node.op.is<ops::DecodeWeights>() || node.op.is<ops::Custom>()) return false;
  return std::any_of(node.inputs.begin(), node.inputs.end(),
                     [&](ValueId input) { return input && is_narrow(graph.element(input)); });
}

bool dequantizes_weights(const Graph& graph, const Node& node) {
  return node.op.is<ops::DequantizeLinear>() && graph.facts(node.inputs).all_constant();
}

ValueIds dequantize_weights(Patch& patch, bool encodes) {
  if (!dequantizes_weights(patch.graph(), patch.node())) return {};
  if (const auto weights = encodes ? encoded_result(patch.graph(), patch.node()) : std::nullopt) {
    Builder conversions(patch.graph());
    return {ops::cast(conversions, emit_encoded(patch.graph(), *weights), patch.element(patch.output()))};
  }
  std::vector<Tensor> inputs;
  for (const ValueId input : patch.node().inputs) inputs.push_back(*patch.constant_value(input));
  return {patch.constant(evaluate(patch.node(), inputs)[0])};
}

/// Undoes a narrowing that is not the model's own, for a product that with_narrow_weights() has put in f32.
ValueIds skip_narrowing(Patch& patch) {
  const auto narrowing = patch.producer<ops::Cast>(patch.input(0));
  const bool undoes = patch.node().op.is<ops::Cast>() && patch.node().origins.empty() && narrowing &&
                      narrowing.node->origins.empty() && is_narrow(patch.element(patch.input(0))) &&
                      patch.element(narrowing.input(0)) == ElementType::f32 &&
                      patch.element(patch.output()) == ElementType::f32;
  return undoes ? ValueIds{narrowing.input(0)} : ValueIds{};
}

/// Runs the node in f32. Its results are narrowed again only for readers that need it: the casts that do so have no
/// origins, and later nodes look through them.
ValueIds widen_node(Patch& patch, bool encodes) {
  if (!has_narrow_input(patch.graph(), patch.node())) return {};
  Builder conversions(patch.graph());
  ValueIds inputs = patch.node().inputs;
  for (ValueId& input : inputs) {
    if (!input || !is_narrow(patch.element(input))) continue;
    const auto cast = patch.producer<ops::Cast>(input);
    if (const Tensor* tensor = patch.constant_value(input)) {
      input = encodes && is_worth_keeping_narrow(*tensor) ? emit_encoded(patch.graph(), {*tensor})
                                                          : patch.constant(converted(*tensor, ElementType::f32));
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

Graph widened(Graph graph, LargeWeights weights) {
  const bool encodes = weights == LargeWeights::encoded;
  const auto needs_it = [&](const Node& node) {
    return has_narrow_input(graph, node) || dequantizes_weights(graph, node);
  };
  if (std::any_of(graph.nodes().begin(), graph.nodes().end(), needs_it)) {
    const Rule rules[] = {[&](Patch& patch) { return dequantize_weights(patch, encodes); },
                          [&](Patch& patch) { return widen_node(patch, encodes); }, skip_narrowing};
    graph = rewrite(std::move(graph), rules, {.most_rounds = 1});
  }
  return with_settled_weights(std::move(graph));
}

}  // namespace brink
