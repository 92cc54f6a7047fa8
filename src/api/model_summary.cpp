#include "api/model_summary.h"

#include <algorithm>
#include <set>

#include "api/in_file.h"
#include "api/model/model_impl.h"
#include "formats/common/offload/offload_node.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/opaque.h"
#include "ops/layers/tree_ensemble.h"

namespace brink {
namespace {

void for_each_graph(const Graph& graph, const std::function<void(const Graph&)>& visit) {
  visit(graph);
  for (const Node& node : graph.nodes()) {
    for (const Graph* body : ops::bodies_of(node.op)) for_each_graph(*body, visit);
  }
}

/// Short lists of i64 are sizes, pads and axes.
bool is_weight(const Tensor& constant) {
  return constant.type() != ElementType::i64 || constant.size() > kMostSymbolicElements;
}

std::optional<int64_t> flops_of(const Graph& graph, const Node& node) {
  const Inputs inputs = graph.facts(node.inputs);
  Shapes shapes;
  for (const ValueId output : node.outputs) shapes.push_back(graph.shape(output));
  const bool ranked = std::all_of(shapes.begin(), shapes.end(), [](const Shape& shape) { return shape.is_ranked(); });
  return ranked && inputs.all_ranked() ? node.op.flops(inputs, shapes).known() : std::nullopt;
}

std::optional<int64_t> flops_of(const Graph& graph) {
  // Nothing is known of the work of a node that brink cannot run, so a total would mislead.
  if (!ops::unsupported_nodes(graph).empty() || !formats::offload_nodes(graph).empty()) return std::nullopt;

  // Work on constants alone is done once, ahead of time.
  std::vector<bool> varies(graph.value_count());
  bool is_static = true;
  for (const Port& port : graph.inputs()) {
    varies[port.value.index] = true;
    is_static = is_static && graph.shape(port.value).is_static();
  }
  for (const State& state : graph.states()) varies[state.read.index] = true;

  int64_t total = 0;
  for (const Node& node : graph.nodes()) {
    if (std::none_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) { return id && varies[id.index]; })) {
      continue;
    }
    for (const ValueId output : node.outputs) varies[output.index] = graph.constant(output) == nullptr;
    const auto flops = flops_of(graph, node);
    if (!flops && !is_static) return std::nullopt;
    total = checked_add(total, flops.value_or(0));  // What follows a data-dependent shape cannot be counted.
  }
  return total;
}

}  // namespace

Origins source_nodes_of(const Graph& graph) {
  Origins nodes;
  std::set<std::pair<std::string, std::string>> seen;  // Several nodes may share a body.
  for_each_graph(graph, [&](const Graph& part) {
    for (const Origin& origin : part.info.source_nodes) {
      if (!seen.contains({origin.name, origin.op})) nodes.push_back(origin);
    }
    for (const Origin& origin : part.info.source_nodes) seen.emplace(origin.name, origin.op);
  });
  return nodes;
}

std::vector<OperatorCount> Model::operator_counts() const {
  std::map<std::string, int64_t> by_op;
  for (const Origin& origin : source_nodes_of(impl_->graph)) ++by_op[origin.op];
  std::vector<OperatorCount> counts;
  for (const auto& [op, count] : by_op) counts.push_back({op, count});
  std::stable_sort(counts.begin(), counts.end(), [](const auto& a, const auto& b) { return a.count > b.count; });
  return counts;
}

std::optional<int64_t> Model::flops() const {
  return in_file(impl_->path, [&] { return flops_of(impl_->graph); });
}

int64_t Model::weight_bytes() const {
  std::set<const std::byte*> seen;
  int64_t total = 0;
  for_each_graph(impl_->graph, [&](const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      const auto* trees = node.op.as<ops::TreeEnsemble>();
      if (trees == nullptr) continue;
      const ops::Forest& forest = trees->forest();
      total += static_cast<int64_t>(std::span(forest.branches).size_bytes() + std::span(forest.weights).size_bytes());
    }
    const auto uses = count_uses(graph);
    for (ValueId id{0}; id.index < std::ssize(uses); ++id.index) {
      const Tensor* stored = uses[id.index] > 0 && graph.producer(id) == nullptr ? graph.constant(id) : nullptr;
      if (stored != nullptr && is_weight(*stored) && seen.insert(stored->data()).second) {
        total += static_cast<int64_t>(stored->size_bytes());
      }
    }
  });
  return total;
}

}  // namespace brink
