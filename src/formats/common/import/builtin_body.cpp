#include "formats/common/import/builtin_body.h"

#include <algorithm>

#include "graph/copier.h"

namespace brink::formats {

void keep_builtin(ops::Custom& op, const Graph& graph, size_t first, const ValueIds& inputs, const ValueIds& outputs) {
  op.declared = {};
  for (const ValueId input : inputs) op.declared.inputs.emplace_back(input ? graph.shape(input) : Shape::unranked());
  for (const ValueId output : outputs) op.declared.outputs.emplace_back(graph.fact(output).type);

  Graph body;
  Copier copy(graph, body);
  std::vector<size_t> taken;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i] || graph.constant(inputs[i]) != nullptr || copy.is_bound(inputs[i])) continue;
    copy.bind(inputs[i], body.add_input("", graph.fact(inputs[i]).type));
    taken.push_back(i);
  }
  const auto is_at_hand = [&](ValueId value) { return !value || copy.is_bound(value) || graph.constant(value); };
  for (size_t i = first; i < graph.nodes().size(); ++i) {
    if (!std::ranges::all_of(graph.nodes()[i].inputs, is_at_hand)) return;
    copy.copy(graph.nodes()[i]);
  }
  if (!std::ranges::all_of(outputs, is_at_hand)) return;
  for (const ValueId output : outputs) body.add_output("", copy(output));
  op.builtin = std::make_shared<const Graph>(std::move(body));
  op.builtin_inputs = std::move(taken);
}

}  // namespace brink::formats
