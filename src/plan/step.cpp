#include "plan/step.h"

#include <algorithm>
#include <set>

#include "graph/operators/control_flow.h"
#include "graph/operators/custom.h"
#include "ops/indexing/gather.h"
#include "ops/movement/slice.h"
#include "ops/quantized/quantized.h"

namespace brink {
namespace {

/// 0 if the size is open.
double size_in_bytes(const Graph& graph, ValueId value) {
  if (!value || !graph.shape(value).is_static()) return 0;
  auto bytes = static_cast<double>(size_of(graph.element(value)));
  for (const int64_t size : graph.shape(value).sizes()) bytes *= static_cast<double>(size);
  return bytes;
}

/// 0 if a size is open, or if other steps do the work.
double arithmetic_of(const Graph& graph, const Node& node) {
  const auto is_known = [&](ValueId value) { return !value || graph.shape(value).is_static(); };
  if (!std::all_of(node.inputs.begin(), node.inputs.end(), is_known) ||
      !std::all_of(node.outputs.begin(), node.outputs.end(), is_known) || !ops::bodies_of(node.op).empty()) {
    return 0;
  }
  Shapes shapes;
  for (const ValueId output : node.outputs) shapes.push_back(graph.shape(output));
  return static_cast<double>(node.op.flops(graph.facts(node.inputs), shapes).known().value_or(0));
}

/// These read no more of their first input than they give.
bool picks_elements(const Op& op) {
  return op.is<ops::Slice>() || op.is<ops::Gather>() || op.is<ops::GatherElements>() || op.is<ops::GatherND>();
}

/// What passes from one of the nodes to another never reaches memory.
double traffic_of(const Graph& graph, std::span<const Node* const> nodes) {
  std::set<ValueId> made;
  std::set<ValueId> read;
  double bytes = 0;
  for (const Node* node : nodes) {
    for (const ValueId& input : node->inputs) {
      if (!read.insert(input).second || made.contains(input)) continue;
      const bool is_picked_from = &input == &node->inputs.front() && picks_elements(node->op);
      bytes += size_in_bytes(graph, is_picked_from ? node->outputs.front() : input);
    }
    made.insert(node->outputs.begin(), node->outputs.end());
  }
  for (const ValueId value : made) bytes += read.contains(value) ? 0 : size_in_bytes(graph, value);
  return bytes;
}

std::string source_name_of(const Graph& graph, ValueId value) {
  if (const auto& names = graph.value(value).names; !names.empty()) return names.front().name;
  const Node* producer = graph.producer(value);
  return producer == nullptr || producer->origins.empty() ? "" : producer->origins.back().name;
}

}  // namespace

StepInfo step_of(const Graph& graph, std::span<const Node* const> nodes, std::string kernel) {
  StepInfo step{.op = std::string(ops::unwrapped(nodes.front()->op).name()), .kernel = std::move(kernel)};
  for (const Node* node : nodes) {
    for (const Origin& origin : node->origins) {
      const bool is_new = std::find(step.origins.begin(), step.origins.end(), origin) == step.origins.end();
      if (is_new) step.origins.push_back(origin);
    }
    step.flops += arithmetic_of(graph, *node);
  }
  if (ops::bodies_of(nodes.front()->op).empty()) step.bytes = traffic_of(graph, nodes);
  if (const ValueIds& outputs = nodes.back()->outputs; !outputs.empty()) {
    step.result = graph.fact(outputs.front()).type;
    step.precision = step.result->element;
  }
  return step;
}

StepInfo step_of(const Graph& graph, const Node& node, std::string kernel) {
  const Node* const only = &node;
  return step_of(graph, std::span(&only, 1), std::move(kernel));
}

StepInfo evaluation_step(const Graph& graph, const Node& node, std::string kernel) {
  const auto* custom = node.op.as<ops::Custom>();
  return step_of(graph, node, custom != nullptr && custom->host ? custom->host->name() : std::move(kernel));
}

StepInfo move_step(std::string_view op, const Graph& graph, ValueId value, std::string kernel) {
  return {.op = std::string(op),
          .kernel = std::move(kernel),
          .precision = graph.element(value),
          .tensor = source_name_of(graph, value),
          .bytes = 2 * size_in_bytes(graph, value),
          .result = graph.fact(value).type};
}

}  // namespace brink
