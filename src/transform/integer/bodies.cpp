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
  const auto mapped = [&](const ops::Body& body) { return std::make_shared<const Graph>(pass(*body)); };
  const Node& node = patch.node();
  if (const auto* branch = node.op.as<ops::If>()) {
    return patch.emit_all(ops::If{mapped(branch->then_body), mapped(branch->else_body)}, node.inputs);
  }
  const auto* loop = node.op.as<ops::Loop>();
  return loop != nullptr ? patch.emit_all(ops::Loop{mapped(loop->body), loop->carried}, node.inputs) : ValueIds{};
}

}  // namespace brink::integer
