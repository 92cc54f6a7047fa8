#include "graph/operators/custom.h"

#include <algorithm>

#include "base/errors.h"
#include "graph/copier.h"
#include "graph/evaluate.h"
#include "graph/operators/control_flow.h"
#include "ops/core/attribute_text.h"

namespace brink::ops {
namespace {

std::vector<TensorType> builtin_types(const Custom& op, const Inputs& in) {
  std::vector<Fact> facts;
  for (const size_t input : op.builtin_inputs) facts.push_back({in.fact(input).type});
  const Graph graph = specialized(*op.builtin, facts);
  std::vector<TensorType> types;
  for (const Port& port : graph.outputs()) types.push_back(graph.fact(port.value).type);
  return types;
}

/// A SimpleGPU file says nothing of shapes.
std::vector<TensorType> stated_types(const Custom& op, const Inputs& in) {
  bool is_final = true;
  for (size_t i = 0; i < in.size(); ++i) is_final = is_final && (!in.has(i) || in.shape(i).is_static());
  std::vector<TensorType> types;
  for (const std::optional<TensorType>& type : op.declared.outputs_for(in)) {
    const std::optional<TensorType>& original = op.declared.outputs[types.size()];
    const bool was_stated = original && original->shape.is_ranked();
    if (!was_stated || (is_final && !type->shape.is_static())) {
      throw Unsupported(
          "it has a GPU kernel, but the model does not declare the shape of its output {}{}; load an extension that "
          "infers it with {}",
          types.size(), was_stated ? " for inputs of these shapes" : "", Remedy::extension);
    }
    types.push_back(*type);
  }
  return types;
}

std::vector<TensorType> custom_types(const Custom& op, const Inputs& in) {
  if (op.host) return op.host->infer(in, op.declared.outputs_for(in));
  return op.builtin ? builtin_types(op, in) : stated_types(op, in);
}

}  // namespace

std::optional<std::string> Custom::host_objection() const {
  if (host || builtin) return std::nullopt;
  return format("it has only a GPU kernel; use {} or {}, or load an extension for it with {}",
                Remedy{Remedy::device, {"GPU"}}, Remedy{Remedy::device, {"HETERO:GPU,CPU"}}, Remedy::extension);
}

std::string Custom::attributes() const {
  AttributeText text;
  for (const CustomAttribute& attribute : source->attributes) {
    if (attribute.kind == CustomAttribute::Kind::tensor) continue;
    text.add(attribute.name, attribute.is_list ? "[" + attribute.text + "]" : attribute.text);
  }
  return text.text();
}

ElementTypes Custom::element_types(const Inputs& in) const {
  ElementTypes types;
  for (const TensorType& type : custom_types(*this, in)) types.push_back(type.element);
  return types;
}

Shapes Custom::shapes(const Inputs& in) const {
  Shapes result;
  for (TensorType& type : custom_types(*this, in)) result.push_back(std::move(type.shape));
  return result;
}

void Custom::evaluate(const Inputs& in, Outputs& out) const {
  if (const auto objection = host_objection()) throw Unsupported("{}", *objection);
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  if (host) {
    for (size_t i = 0; i < in.size(); ++i) inputs.push_back(in.has(i) ? in[i] : Tensor());
    for (const TensorType& type : custom_types(*this, in)) {
      outputs.push_back(type.shape.is_static() ? Tensor(type.element, type.shape.sizes()) : Tensor());
    }
    host->compute(inputs, outputs, nullptr);
  } else {
    for (const size_t input : builtin_inputs) inputs.push_back(in[input]);
    outputs = brink::evaluate(*builtin, inputs);
  }
  for (size_t i = 0; i < out.size(); ++i) {
    if (outputs.at(i).type() != out.element(i)) {
      throw InvalidModel("its output {} was inferred to be {}, but is computed as {}", i, out.element(i), outputs[i]);
    }
    out.set(i, std::move(outputs[i]));
  }
}

std::vector<const Node*> custom_nodes(const Graph& graph) {
  std::vector<const Node*> found;
  for (const Node& node : graph.nodes()) {
    if (node.op.is<Custom>()) found.push_back(&node);
    for (const Graph* body : bodies_of(node.op)) std::ranges::copy(custom_nodes(*body), std::back_inserter(found));
  }
  return found;
}

Graph without_gpu_replacements(Graph graph) {
  if (std::ranges::none_of(custom_nodes(graph), [](const Node* node) { return !!node->op.as<Custom>()->builtin; })) {
    return graph;
  }
  Graph result;
  Copier copy(graph, result);
  copy.copy_sources();
  for (const Node& node : graph.nodes()) {
    const auto* custom = node.op.as<Custom>();
    if (custom == nullptr || !custom->builtin) {
      copy.copy({transform_bodies(node.op, without_gpu_replacements), node.inputs, node.outputs, node.origins});
      continue;
    }
    ValueIds inputs;
    for (const size_t input : custom->builtin_inputs) inputs.push_back(copy(node.inputs[input]));
    const ValueIds outputs = inline_graph(*custom->builtin, result, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) copy.bind(node.outputs[i], outputs[i]);
  }
  copy.copy_sinks();
  return result;
}

}  // namespace brink::ops
