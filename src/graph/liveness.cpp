#include "graph/liveness.h"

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

}  // namespace brink
