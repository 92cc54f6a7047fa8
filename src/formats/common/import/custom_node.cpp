#include "formats/common/import/custom_node.h"

#include <algorithm>

#include "base/errors.h"
#include "formats/common/import/declared_types.h"
#include "graph/copier.h"

namespace brink::formats {
namespace {

/// Lets a node whose operator a GPU kernel replaces run elsewhere too. brink's own translation of it, from `inputs` to
/// `outputs`, is the nodes of `graph` from `first` on. `op` gets its types, and the translation itself unless that
/// reads anything else.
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

}  // namespace

std::optional<ValueIds> import_custom_node(const ImportContext& context, size_t node, const ValueIds& inputs) {
  const ops::CustomCatalog* catalog = context.options.custom;
  const Graph& graph = context.builder.graph();
  if (catalog == nullptr || !catalog->mentions(context.source.nodes[node].origin.op)) return std::nullopt;
  ops::Custom op{context.translator.source_operator(node), declared_types(context, context.source.nodes[node], inputs)};
  if (op.source) catalog->bind(context.index.origin(node).name, op);
  if (op.host) return context.translator.emit_custom(node, context.builder, op, inputs);
  if (!op.gpu) return std::nullopt;
  try {
    const size_t first = graph.nodes().size();
    ValueIds outputs = context.translator.translate(node, context.builder, inputs);
    while (!outputs.empty() && !outputs.back()) outputs.pop_back();
    // Arithmetic on sizes and constants is done before any device sees the model.
    const auto is_folded = [&](ValueId id) { return !id || graph.constant(id) || graph.fact(id).symbolic; };
    if (outputs.empty() || std::ranges::any_of(outputs, is_folded)) return outputs;
    keep_builtin(op, graph, first, inputs, outputs);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::unsupported) throw;
  }
  return context.translator.emit_custom(node, context.builder, op, inputs);
}

}  // namespace brink::formats
