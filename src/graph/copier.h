#pragma once

#include "graph/graph.h"

namespace brink {

/// Copies parts of one graph into another, with their names and origins, inferring every type afresh.
/// Constants come along by themselves; any other value must be bound or copied before it is read.
class Copier {
 public:
  Copier(const Graph& source, Graph& target) : source_(&source), target_(&target), bound_(source.value_count()) {}
  /// Moves the names and origins out of `source`, which is of no more use afterwards.
  static Copier moving(Graph& source, Graph& target);

  /// Says that `to` in the target stands for `from` in the source, and gives it the names of `from`.
  void bind(ValueId from, ValueId to);
  bool is_bound(ValueId from) const { return static_cast<bool>(bound_.at(from.index)); }
  /// The value in the target that stands for `from`.
  ValueId operator()(ValueId from);
  ValueIds operator()(const ValueIds& from);

  const Node& copy(const Node& node);
  /// Declares the state in the target, without its write.
  void copy_state(const State& state);
  /// The graph's info, its inputs and its states.
  void copy_sources();
  /// The outputs, and the writes of the states.
  void copy_sinks();

 private:
  Origins origins_of(const Node& node);

  const Graph* source_;
  /// The source again, if its names may be taken.
  Graph* emptied_ = nullptr;
  Graph* target_;
  ValueIds bound_;
};

/// `graph` with more known about its inputs, one fact each, and so about everything else. An input whose fact is a
/// constant stays in the list of inputs, but nothing reads it.
Graph specialized(const Graph& graph, std::span<const Fact> inputs);

/// Copies the nodes of `body`, which has no state, into `target` on the given inputs. Returns its outputs.
ValueIds inline_graph(const Graph& body, Graph& target, std::span<const ValueId> inputs);

/// `graph` less the nodes and constants that no output or state depends on.
Graph without_dead_code(Graph graph);

}  // namespace brink
