#pragma once

#include <map>

#include "api.h"
#include "delegation/claims.h"

namespace brink::ort {

struct ValueView {
  /// Undefined unless ONNX Runtime knows it to be a tensor.
  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  /// A negative size is open. Nothing if even the rank is.
  std::optional<std::vector<int64_t>> shape = {};
  /// Set for a weight that no run can override.
  const OrtValueInfo* constant = nullptr;
  bool is_graph_output = false;
  std::optional<size_t> producer = {};
  std::vector<size_t> readers = {};
};

struct NodeView {
  const OrtNode* handle = nullptr;
  /// Its own, or else that of its first output.
  std::string name;
  std::string op;
  /// An empty name is an operand or result that was left out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// What its subgraphs read from this graph.
  std::vector<std::string> captures;
  bool has_subgraphs = false;
};

/// Positions in GraphView::nodes, in rising order.
using delegation::NodeSet;

/// The connections of one of ONNX Runtime's graphs. Valid as long as that is.
struct GraphView {
  explicit GraphView(const OrtGraph* graph);

  /// The values that the nodes read from others or from the caller, and those that they give to them.
  std::vector<std::string> inputs_of(const NodeSet& set) const;
  std::vector<std::string> outputs_of(const NodeSet& set) const;

  const OrtGraph* handle;
  /// The model's file, for messages.
  std::string path;
  /// Whether it is the body of a branch or loop.
  bool is_inner;
  /// Each comes after those that it reads.
  std::vector<NodeView> nodes;
  std::map<std::string, ValueView> values;
};

std::vector<std::string> names_of(const std::vector<const OrtValueInfo*>& values);

}  // namespace brink::ort
