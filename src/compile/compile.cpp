#include "compile/compile.h"

#include <algorithm>
#include <set>

#include "compile/lower_program.h"
#include "compile/simplify_for.h"
#include "compile/sites.h"
#include "execute/load.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/nibbles.h"
#include "transform/integer/dynamic.h"
#include "transform/integer/integer.h"
#include "transform/weights/exact_weights.h"
#include "transform/weights/narrow_weights.h"

namespace brink {
namespace {

bool is_offered_to(size_t target, const Placement& placement, const Graph& graph, const Node& node) {
  if (const auto pinned = pinned_target(node, placement)) return *pinned == target;
  for (size_t earlier = 0; earlier < target; ++earlier) {
    if (!objection_of(*placement.targets[earlier].device, graph, node)) return false;
  }
  return true;
}

void append_objections(const Graph& graph, const Placement& placement, std::vector<ops::UnsupportedNode>& refused) {
  const std::vector<Site> sites = choose_sites(graph, placement);
  for (size_t index = 0; index < sites.size(); ++index) {
    const Node& node = graph.nodes()[index];
    for (const Graph* body : ops::bodies_of(node.op)) append_objections(*body, placement, refused);
    if (sites[index].kind == Site::Kind::refused && !node.op.is<ops::Opaque>()) {
      refused.push_back({main_origin(node), sites[index].reason});
    }
  }
}

}  // namespace

Graph prepared_for(Graph graph, const Placement& placement) {
  graph.info.source_nodes.clear();  // No program needs them, and each pass would copy them.
  // Opaque nodes are refused even where simplifying would drop them, so that every device takes the same models.
  if (!ops::unsupported_nodes(graph).empty()) return graph;
  // Other devices look for their weights among the constants.
  const bool is_for_host = placement.targets.size() == 1 && placement.targets[0].device->is_host();
  if (is_for_host) graph = with_narrow_weights(std::move(graph));
  graph = simplify_for(expand_quantized(ops::with_unpacked_nibbles(std::move(graph))), placement);
  if (!is_for_host && has_dynamic_quantization(graph))
    graph = simplify_for(expand_dynamic(std::move(graph)), placement);
  for (size_t target = 0; target < placement.targets.size(); ++target) {
    graph = placement.targets[target].device->prepare(std::move(graph), [&](const Graph& part, const Node& node) {
      return is_offered_to(target, placement, part, node);
    });
  }
  return is_for_host ? with_exact_weights(std::move(graph)) : std::move(graph);
}

std::vector<ops::UnsupportedNode> refused_nodes(const Graph& prepared, const Placement& placement) {
  std::vector<ops::UnsupportedNode> refused = ops::unsupported_nodes(prepared);
  append_objections(prepared, placement, refused);
  // One source node may have become several.
  std::set<std::pair<std::string, std::string>> seen;
  std::erase_if(refused, [&](const auto& node) {
    return !node.origin.name.empty() && !seen.emplace(node.origin.name, node.origin.op).second;
  });
  return refused;
}

std::unique_ptr<Executable> make_executable(Graph graph, const Placement& placement) {
  return make_prepared_executable(prepared_for(std::move(graph), placement), placement);
}

Program make_program(Graph prepared, const Placement& placement) {
  const std::vector<ops::UnsupportedNode> refused = refused_nodes(prepared, placement);
  if (!ops::unsupported_nodes(prepared).empty()) ops::refuse(refused);  // No other device would help.
  refuse_on(placement, refused);
  return lower_program(std::move(prepared), placement);
}

std::unique_ptr<Executable> make_prepared_executable(Graph graph, const Placement& placement) {
  std::vector<Backend*> backends;
  for (const Target& target : placement.targets) backends.push_back(target.device->backend());
  return load(make_program(std::move(graph), placement), backends);
}

}  // namespace brink
