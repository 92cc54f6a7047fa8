#include "formats/common/import/prune.h"

#include <algorithm>

#include "base/errors.h"
#include "graph/copier.h"
#include "graph/liveness.h"

namespace brink::formats {

Graph pruned(const Graph& graph, const Boundary& boundary) {
  const std::vector<bool> live = live_values(graph);
  const auto is_live = [&](ValueId value) { return value && live[value.index]; };
  Graph result;
  result.info = graph.info;
  Copier copy(graph, result);
  for (const ChosenInput& chosen : boundary.inputs()) {
    const bool is_used = is_live(chosen.value) || (chosen.choice->frozen && chosen.is_read);
    if (chosen.is_cut && !is_used) {
      throw InvalidArgument("no output depends on '{}'\n  hint: leave it out of {}, or choose other outputs",
                            chosen.name, Remedy::inputs);
    }
    if (chosen.port) copy.bind(chosen.port, result.add_input(chosen.name, graph.fact(chosen.port).type));
  }
  for (const Port& port : graph.inputs()) {
    if (!is_live(port.value) || copy.is_bound(port.value)) continue;
    copy.bind(port.value, result.add_input(port.name, graph.fact(port.value).type));
  }
  for (const State& state : graph.states()) {
    if (is_live(state.read)) copy.copy_state(state);
  }
  for (const Node& node : graph.nodes()) {
    if (std::any_of(node.outputs.begin(), node.outputs.end(), is_live)) copy.copy(node);
  }
  for (const Port& port : graph.outputs()) result.add_output(port.name, copy(port.value));
  for (const State& state : graph.states()) {
    if (is_live(state.read)) result.write_state(copy(state.read), copy(state.write));
  }
  return result;
}

}  // namespace brink::formats
