#include "graph/liveness.h"

#include <algorithm>

#include "graph/copier.h"

namespace brink {

std::vector<bool> live_values(const Graph& graph, ValueIds results) {
  std::map<ValueId, ValueId> writes;
  for (const State& state : graph.states()) writes[state.read] = state.write;
  std::vector<bool> is_live(graph.value_count());
  for (ValueIds pending = std::move(results); !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (!value || is_live[value.index]) continue;
    is_live[value.index] = true;
    if (const Node* node = graph.producer(value))
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    if (const auto write = writes.find(value); write != writes.end()) pending.push_back(write->second);
  }
  return is_live;
}

std::vector<bool> live_values(const Graph& graph) {
  ValueIds outputs;
  for (const Port& port : graph.outputs()) outputs.push_back(port.value);
  return live_values(graph, std::move(outputs));
}

Graph without_unread_state(const Graph& graph) {
  const std::vector<bool> is_needed = live_values(graph);
  const auto needs = [&](ValueId value) -> bool { return is_needed[value.index]; };
  Graph result;
  result.info = graph.info;
  Copier copier(graph, result);
  for (const Port& port : graph.inputs())
    copier.bind(port.value, result.add_input(port.name, graph.fact(port.value).type));
  for (const State& state : graph.states()) {
    if (needs(state.read)) copier.copy_state(state);
  }
  for (const Node& node : graph.nodes()) {
    if (std::any_of(node.outputs.begin(), node.outputs.end(), needs)) copier.copy(node);
  }
  for (const Port& port : graph.outputs()) result.add_output(port.name, copier(port.value));
  for (const State& state : graph.states()) {
    if (needs(state.read)) result.write_state(copier(state.read), copier(state.write));
  }
  return result;
}

}  // namespace brink
