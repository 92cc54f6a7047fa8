#include "extension/device/graph_table.h"

#include <algorithm>

#include "compile/sites.h"

namespace brink::extension {

GraphTable::GraphTable(const Graph& graph) {
  for (const Port& port : graph.inputs()) inputs_.push_back(index_of(graph, port.value));
  for (const Node& node : graph.nodes()) {
    auto form = form_of(graph, node);
    if (!form) throw InternalError("{} cannot be shown to a plugin", describe(node));
    add(graph, node, *std::move(form));
  }
  for (const Port& port : graph.outputs()) outputs_.push_back(index_of(graph, port.value));
  finish();
}

GraphTable::GraphTable(const Graph& graph, const Node& node, NodeForm form) {
  for (const ValueId input : form.inputs) {
    if (input && graph.constant(input) == nullptr && !indices_.contains(input))
      inputs_.push_back(index_of(graph, input));
  }
  add(graph, node, std::move(form));
  outputs_ = entries_.back().outputs;
  finish();
}

std::int32_t GraphTable::index_of(const Graph& graph, ValueId value) {
  if (!value) return BRINK_NO_VALUE;
  const auto [entry, is_new] = indices_.emplace(value, static_cast<std::int32_t>(ids_.size()));
  if (!is_new) return entry->second;
  const Ints& shape = shapes_.emplace_back(graph.shape(value).sizes());
  const Tensor* constant = graph.constant(value);
  tensors_.push_back({c::type_code(graph.element(value)), static_cast<std::int32_t>(shape.size()), shape.data(),
                      constant != nullptr ? c::view_of(*constant).data : nullptr});
  ids_.push_back(value);
  return entry->second;
}

void GraphTable::add(const Graph& graph, const Node& node, NodeForm form) {
  NodeEntry& entry = entries_.emplace_back(main_origin(node).name, std::move(form.op));
  for (const ValueId input : form.inputs) entry.inputs.push_back(index_of(graph, input));
  for (const ValueId output : node.outputs) entry.outputs.push_back(index_of(graph, output));
  entry.view = {.struct_size = sizeof(brink_graph_node),
                .name = entry.name.c_str(),
                .type = entry.op.type.c_str(),
                .domain = entry.op.domain.c_str(),
                .attributes = entry.attributes.view(),
                .input_count = entry.inputs.size(),
                .inputs = entry.inputs.data(),
                .output_count = entry.outputs.size(),
                .outputs = entry.outputs.data()};
  nodes_.push_back(&entry.view);
}

void GraphTable::finish() {
  view_ = {.struct_size = sizeof(brink_graph),
           .value_count = tensors_.size(),
           .values = tensors_.data(),
           .node_count = nodes_.size(),
           .nodes = nodes_.data(),
           .input_count = inputs_.size(),
           .inputs = inputs_.data(),
           .output_count = outputs_.size(),
           .outputs = outputs_.data()};
}

}  // namespace brink::extension
