#include "plan/planner.h"

#include <algorithm>

#include "ops/control_flow.h"
#include "plan/partition.h"
#include "plan/plan.h"
#include "plan/plan_cache.h"
#include "transform/simplify/simplify.h"

namespace brink {
namespace {

void append_objections(const Graph& graph, const Device& device, std::vector<ops::UnsupportedNode>& refused) {
  for (const Node& node : graph.nodes()) {
    const std::vector<const Graph*> bodies = ops::bodies_of(node.op);
    for (const Graph* body : bodies) append_objections(*body, device, refused);
    if (!bodies.empty() || node.op.is<ops::Opaque>()) continue;
    const bool is_static = are_static(graph, node.inputs) && are_static(graph, node.outputs);
    if (auto reason = is_static ? device.objection(graph, node) : device.early_objection(graph, node)) {
      const Origin origin = node.origins.empty() ? Origin{"", std::string(node.op.name())} : node.origins.front();
      refused.push_back({origin, std::move(*reason)});
    }
  }
}

/// Opaque nodes are refused even where simplifying would drop them, so that every device takes the same models.
/// The types behind them are guesses, so nothing is simplified then.
std::vector<ops::UnsupportedNode> simplify_or_refuse(Graph& graph, const Placement& placement) {
  Device& device = *placement.targets.front().device;
  std::vector<ops::UnsupportedNode> refused = ops::unsupported_nodes(graph);
  graph.info.source_nodes.clear();  // No plan needs them, and each would copy them.
  if (refused.empty())
    graph = device.prepare(simplify(std::move(graph)), [](const Graph&, const Node&) { return true; });
  append_objections(graph, device, refused);
  return refused;
}

}  // namespace

std::unique_ptr<Executable> make_executable(Graph graph, const Placement& placement) {
  ops::refuse(simplify_or_refuse(graph, placement));
  const bool is_static = std::all_of(graph.inputs().begin(), graph.inputs().end(),
                                     [&](const Port& port) { return graph.shape(port.value).is_static(); });
  if (is_static) return make_plan(std::move(graph), placement);
  return make_plan_cache(std::make_shared<const Graph>(std::move(graph)), placement);
}

std::vector<ops::UnsupportedNode> refused_nodes(const Graph& graph, const Placement& placement) {
  Graph copy = graph;
  return simplify_or_refuse(copy, placement);
}

}  // namespace brink
