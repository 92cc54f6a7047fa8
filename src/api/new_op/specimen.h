#pragma once

#include "brink/model.h"
#include "graph/operators/custom.h"

namespace brink::new_op {

/// How the shape of an output can be told.
struct OutputRule {
  /// The input that has the same shape in every node.
  std::optional<size_t> like_input = {};
  /// Whether the model gives it in full. If not, the first input's shape is a guess.
  bool is_declared = false;
};

/// An operator as one model uses it.
struct Specimen {
  /// Of every node of that type, the chosen one first.
  std::vector<std::shared_ptr<const ops::SourceOperator>> uses;
  /// The chosen node by itself, with sample sizes for those that are open. Its tensors are "input0", "output0" and so
  /// on.
  Graph graph;
  std::vector<OutputRule> rules;

  const Node& node() const { return graph.nodes().front(); }
  const std::string& type() const { return uses.front()->type; }
};

/// `op` is a type, or the name of a node. Throws InvalidArgument, with what the model has, if it is neither.
Specimen find_specimen(const Model& model, std::string_view op);

}  // namespace brink::new_op
