#pragma once

#include "graph/graph.h"

namespace brink {

/// What a value is computed from, at most.
enum class Basis : std::uint8_t { constants, sizes, data };

/// Which values of a graph follow from sizes alone, and which of those are worked out as it is bound.
class SizeFlow {
 public:
  /// `size_inputs` marks the graph's inputs that count as sizes; it may be empty. With `computes_masks`, only lists of
  /// integers and what an operator needs as sizes are size arithmetic.
  SizeFlow(const Graph& graph, const std::vector<bool>& size_inputs, bool computes_masks);

  Basis basis(ValueId value) const { return bases_[value.index]; }
  bool reads(const Node& node, Basis basis) const;
  bool is_size_arithmetic(size_t node) const { return is_size_arithmetic_[node]; }
  /// Whether the shapes of the node's outputs wait for the elements of that input, which a kernel computes or the
  /// caller gives.
  bool waits_for(const Node& node, size_t input) const;
  bool waits(const Node& node) const;

 private:
  Basis basis_of(const Node& node) const;
  bool is_worth_binding(const Node& node) const;

  const Graph* graph_;
  /// By value.
  std::vector<Basis> bases_;
  /// By node.
  std::vector<bool> is_size_arithmetic_;
};

bool are_static(const Graph& graph, const ValueIds& values);
/// Whether inference has already found all that the node gives.
bool has_known_results(const Graph& graph, const Node& node);

}  // namespace brink
