#pragma once

#include "brink/c/device.h"
#include "extension/c/tables.h"
#include "extension/device/node_form.h"

namespace brink::extension {

/// Nodes of a graph as a brink_graph. It points into the graph's constants.
class GraphTable {
 public:
  /// The whole graph, every node of which has a form.
  explicit GraphTable(const Graph& graph);
  /// One node, with what it reads and writes.
  GraphTable(const Graph& graph, const Node& node, NodeForm form);
  GraphTable(const GraphTable&) = delete;
  GraphTable& operator=(const GraphTable&) = delete;

  const brink_graph& view() const { return view_; }
  /// By index into brink_graph::values.
  const ValueIds& values() const { return ids_; }

 private:
  struct NodeEntry {
    NodeEntry(std::string node_name, ops::SourceOperator form)
        : name(std::move(node_name)), op(std::move(form)), attributes(op.attributes) {}

    std::string name;
    ops::SourceOperator op;
    c::AttributeTable attributes;
    std::vector<std::int32_t> inputs;
    std::vector<std::int32_t> outputs;
    brink_graph_node view = {};
  };

  std::int32_t index_of(const Graph& graph, ValueId value);
  void add(const Graph& graph, const Node& node, NodeForm form);
  void finish();

  std::map<ValueId, std::int32_t> indices_;
  ValueIds ids_;
  std::deque<Ints> shapes_;
  std::vector<brink_tensor> tensors_;
  std::deque<NodeEntry> entries_;
  std::vector<const brink_graph_node*> nodes_;
  std::vector<std::int32_t> inputs_;
  std::vector<std::int32_t> outputs_;
  brink_graph view_ = {};
};

}  // namespace brink::extension
