#include "transform/integer/bodies.h"

#include <algorithm>

#include "graph/operators/control_flow.h"

namespace brink::integer {

bool contains(const Graph& graph, bool (*is_wanted)(const Op&)) {
  return std::any_of(graph.nodes().begin(), graph.nodes().end(), [&](const Node& node) {
    const auto bodies = ops::bodies_of(node.op);
    return is_wanted(node.op) ||
           std::any_of(bodies.begin(), bodies.end(), [&](const Graph* body) { return contains(*body, is_wanted); });
  });
}

ValueIds map_bodies(Patch& patch, const std::function<Graph(Graph)>& pass) {
  const Node& node = patch.node();
  if (node.op.bodies().empty()) return {};
  return patch.emit_all(ops::transform_bodies(node.op, pass), node.inputs);
}

}  // namespace brink::integer
