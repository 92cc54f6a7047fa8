#include "transform/state/pruning.h"

#include <set>

#include "graph/copier.h"

namespace brink {
namespace {

std::set<std::string> unread_inputs(const Graph& graph) {
  const auto uses = count_uses(graph);
  std::set<std::string> names;
  for (const Port& port : graph.inputs()) {
    if (uses[port.value.index] == 0) names.insert(port.name);
  }
  return names;
}

}  // namespace

Graph without_replaced_parts(const Graph& changed, const Graph& original) {
  const Graph live = without_dead_code(changed);
  const auto unread_now = unread_inputs(live);
  const auto unread_before = unread_inputs(original);

  Graph result;
  result.info = live.info;
  Copier copier(live, result);
  for (const auto& [name, value] : live.inputs()) {
    if (unread_now.contains(name) && !unread_before.contains(name)) continue;
    copier.bind(value, result.add_input(name, live.fact(value).type));
  }
  for (const State& state : live.states()) copier.copy_state(state);
  for (const Node& node : live.nodes()) copier.copy(node);
  copier.copy_sinks();
  return result;
}

}  // namespace brink
