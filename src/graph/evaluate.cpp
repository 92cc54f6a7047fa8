#include "graph/evaluate.h"

#include "base/errors.h"
#include "base/threads/cancellation.h"

namespace brink {

std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> arguments, const NodeRunner& run_node) {
  const size_t expected = graph.inputs().size() + graph.states().size();
  if (arguments.size() != expected)
    throw InvalidModel("a graph that takes {} values is given {}", expected, arguments.size());
  std::vector<Tensor> values(graph.value_count());
  auto argument = arguments.begin();
  for (const Port& port : graph.inputs()) values[port.value.index] = *argument++;
  for (const State& state : graph.states()) values[state.read.index] = *argument++;

  auto uses = count_uses(graph);
  const auto take = [&](ValueId id) -> Tensor {
    if (!id) return {};
    if (!values[id.index]) return graph.fact(id).constant;
    return --uses[id.index] == 0 ? std::move(values[id.index]) : values[id.index];
  };
  for (const Node& node : graph.nodes()) {
    throw_if_cancelled();
    std::vector<Tensor> inputs;
    for (const ValueId input : node.inputs) inputs.push_back(take(input));
    std::vector<Tensor> outputs = run_node ? run_node(node, inputs) : evaluate(node, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) values[node.outputs[i].index] = std::move(outputs[i]);
  }

  std::vector<Tensor> results;
  for (const Port& port : graph.outputs()) results.push_back(take(port.value));
  for (const State& state : graph.states()) results.push_back(take(state.write));
  return results;
}

}  // namespace brink
