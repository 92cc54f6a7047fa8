#pragma once

#include "graph/graph.h"

namespace brink {

/// Adds nodes to a graph, each with the current origins. graph/operators/build.h has shorthands for the common
/// operators.
class Builder {
 public:
  explicit Builder(Graph& graph, Origins origins = {}) : graph_(&graph), origins_(std::move(origins)) {}
  Builder(const Builder&) = default;
  Builder& operator=(const Builder&) = default;
  virtual ~Builder() = default;

  /// Returns all the outputs of the new node.
  virtual ValueIds emit_all(Op op, ValueIds inputs) {
    return graph_->add_node(std::move(op), std::move(inputs), origins_).outputs;
  }
  /// Returns its first output.
  ValueId emit(Op op, ValueIds inputs) { return emit_all(std::move(op), std::move(inputs)).at(0); }
  ValueId constant(Tensor tensor) { return graph_->add_constant(std::move(tensor)); }

  Graph& graph() { return *graph_; }
  const Graph& graph() const { return *graph_; }
  const Fact& fact(ValueId value) const { return graph_->fact(value); }
  const Shape& shape(ValueId value) const { return graph_->shape(value); }
  size_t rank(ValueId value) const { return shape(value).rank(); }
  ElementType element(ValueId value) const { return graph_->element(value); }
  /// Null unless the value is known ahead of time.
  const Tensor* constant_value(ValueId value) const { return graph_->constant(value); }

  const Origins& origins() const { return origins_; }
  void set_origins(Origins origins) { origins_ = std::move(origins); }

 private:
  Graph* graph_;
  Origins origins_;
};

}  // namespace brink
