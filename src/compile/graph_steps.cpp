#include "compile/graph_steps.h"

#include "base/numbers.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/custom.h"
#include "ops/quantized/quantize_linear.h"

namespace brink {
namespace {

void append_node_names(const Graph& graph, std::vector<std::string>& names) {
  for (const Origin& origin : graph.info.source_nodes) names.push_back(origin.name);
  for (const Node& node : graph.nodes()) {
    for (const Origin& origin : node.origins) names.push_back(origin.name);
    for (const Graph* body : ops::bodies_of(node.op)) append_node_names(*body, names);
  }
}

}  // namespace

StepInfo evaluation_step(const Graph& graph, const Node& node, std::string kernel) {
  const auto* custom = node.op.as<ops::Custom>();
  if (custom != nullptr && custom->host) kernel = custom->host->name();
  if (ops::bodies_of(node.op).empty()) return step_of(graph, node, std::move(kernel));
  // The steps of the bodies do the work.
  StepInfo step{.op = std::string(node.op.name()), .kernel = std::move(kernel), .origins = node.origins};
  if (node.outputs.empty()) return step;
  step.result = graph.fact(node.outputs.front()).type;
  step.precision = step.result->element;
  return step;
}

StepInfo move_step(std::string_view op, const Graph& graph, ValueId value, std::string kernel) {
  return move_step(op, graph.fact(value).type, source_name_of(graph, value), std::move(kernel));
}

std::string source_name_of(const Graph& graph, ValueId value) {
  if (const auto& names = graph.value(value).names; !names.empty()) return names.front().name;
  const Node* producer = graph.producer(value);
  return producer == nullptr || producer->origins.empty() ? "" : producer->origins.back().name;
}

std::vector<std::string> source_node_names(const Graph& body) {
  std::vector<std::string> names;
  append_node_names(body, names);
  return names;
}

std::vector<Probe> result_probes(const Graph& graph, const Node& node) {
  std::vector<Probe> probes;
  for (const ValueId output : node.outputs) {
    probes.push_back({graph.element(output), {}, quantization_of(graph, output), graph.value(output).names});
  }
  return probes;
}

Probe probe_of(const Graph& graph, ValueId value, std::optional<size_t> step) {
  return {graph.element(value), graph.shape(value).sizes(), quantization_of(graph, value), graph.value(value).names,
          step};
}

std::shared_ptr<const Quantization> quantization_of(const Graph& graph, ValueId value) {
  const TensorType& type = graph.fact(value).type;
  if (is_float(type.element)) return nullptr;
  if (type.quantization) return type.quantization;

  const Node* node = graph.producer(value);
  const auto* quantize = node != nullptr ? node->op.as<ops::QuantizeLinear>() : nullptr;
  if (quantize == nullptr || quantize->block_size != 0) return nullptr;
  const Tensor* scales = graph.constant(node->inputs[1]);
  const Tensor* zero_points = node->inputs.size() > 2 ? graph.constant(node->inputs[2]) : nullptr;
  if (scales == nullptr || (node->inputs.size() > 2 && zero_points == nullptr)) return nullptr;
  if (scales->size() != 1 && !type.shape.is_ranked()) return nullptr;

  auto result = std::make_shared<Quantization>();
  for (const double scale : to_reals(*scales)) result->scales.push_back(static_cast<float>(scale));
  result->zero_points = zero_points != nullptr ? to_integers(*zero_points) : Ints(result->scales.size());
  if (scales->size() != 1) result->axis = quantize->axis.in(type.shape.rank());
  return result;
}

}  // namespace brink
