#include "execute/counters/step_info.h"

#include <algorithm>
#include <set>

#include "ops/indexing/gather.h"
#include "ops/movement/slice.h"
#include "ops/quantized/dynamic.h"
#include "ops/quantized/quantized.h"

namespace brink {
namespace {

/// 0 if the size is open.
double size_in_bytes(const TensorType& type) {
  if (!type.shape.is_static()) return 0;
  auto bytes = static_cast<double>(size_of(type.element));
  for (const int64_t size : type.shape.sizes()) bytes *= static_cast<double>(size);
  return bytes;
}

double size_in_bytes(FactTable facts, ValueId value) { return value ? size_in_bytes(facts.fact(value).type) : 0; }

/// 0 if a size is open.
double arithmetic_of(FactTable facts, const Node& node) {
  const auto is_known = [&](ValueId value) { return !value || facts.shape(value).is_static(); };
  if (!std::all_of(node.inputs.begin(), node.inputs.end(), is_known) ||
      !std::all_of(node.outputs.begin(), node.outputs.end(), is_known)) {
    return 0;
  }
  Shapes shapes;
  for (const ValueId output : node.outputs) shapes.push_back(facts.shape(output));
  return static_cast<double>(node.op.flops(facts.inputs(node), shapes).known().value_or(0));
}

/// These read no more of their first input than they give.
bool picks_elements(const Op& op) {
  return op.is<ops::Slice>() || op.is<ops::Gather>() || op.is<ops::GatherElements>() || op.is<ops::GatherND>();
}

/// What passes from one of the nodes to another never reaches memory.
double traffic_of(FactTable facts, std::span<const Node* const> nodes) {
  std::set<ValueId> made;
  std::set<ValueId> read;
  double bytes = 0;
  for (const Node* node : nodes) {
    for (const ValueId& input : node->inputs) {
      if (!read.insert(input).second || made.contains(input)) continue;
      const bool is_picked_from = &input == &node->inputs.front() && picks_elements(node->op);
      bytes += size_in_bytes(facts, is_picked_from ? node->outputs.front() : input);
    }
    made.insert(node->outputs.begin(), node->outputs.end());
  }
  for (const ValueId value : made) bytes += read.contains(value) ? 0 : size_in_bytes(facts, value);
  return bytes;
}

}  // namespace

StepInfo step_of(FactTable facts, std::span<const Node* const> nodes, std::string kernel) {
  const auto* product = nodes.front()->op.as<ops::DynamicProduct>();
  const Op& op = product != nullptr ? product->op : ops::unwrapped(nodes.front()->op);
  StepInfo step{.op = std::string(op.name()), .kernel = std::move(kernel)};
  for (const Node* node : nodes) {
    for (const Origin& origin : node->origins) {
      const bool is_new = std::find(step.origins.begin(), step.origins.end(), origin) == step.origins.end();
      if (is_new) step.origins.push_back(origin);
    }
    step.flops += arithmetic_of(facts, *node);
  }
  step.bytes = traffic_of(facts, nodes);
  if (const ValueIds& outputs = nodes.back()->outputs; !outputs.empty()) {
    step.result = facts.fact(outputs.front()).type;
    step.precision = step.result->element;
  }
  return step;
}

StepInfo step_of(FactTable facts, const Node& node, std::string kernel) {
  const Node* const only = &node;
  return step_of(facts, std::span(&only, 1), std::move(kernel));
}

StepInfo move_step(std::string_view op, const TensorType& type, std::string tensor, std::string kernel) {
  return {.op = std::string(op),
          .kernel = std::move(kernel),
          .precision = type.element,
          .tensor = std::move(tensor),
          .bytes = 2 * size_in_bytes(type),
          .result = type};
}

}  // namespace brink
