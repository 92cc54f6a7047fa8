#pragma once

#include <functional>

#include "graph/builder.h"

namespace brink {

class Rewriter;

/// A node together with its attributes.
template <class T>
struct Match {
  const Node* node = nullptr;
  const T* op = nullptr;

  explicit operator bool() const { return op != nullptr; }
  ValueId input(size_t index) const { return index < node->inputs.size() ? node->inputs[index] : ValueId{}; }
};

/// What a rule sees of the graph, and emits into. The graph holds node() and all that comes before it, already
/// rewritten, so a rule looks backwards from the last node of its pattern. What it emits inherits node()'s origins.
class Patch : public Builder {
 public:
  const Node& node() const { return *node_; }
  /// None for an optional input that was left out.
  ValueId input(size_t index) const { return index < node_->inputs.size() ? node_->inputs[index] : ValueId{}; }
  Inputs inputs() const { return graph().facts(node_->inputs); }
  ValueId output(size_t index = 0) const { return node_->outputs.at(index); }

  /// How many nodes, model outputs and state writes read the value, the later ones included.
  std::int32_t uses(ValueId value) const;
  template <class T>
  Match<T> producer(ValueId value) const {
    const Node* node = value ? graph().producer(value) : nullptr;
    return {node, node != nullptr ? node->op.as<T>() : nullptr};
  }
  /// The producer, if nothing else reads the value: only then can it be fused away.
  template <class T>
  Match<T> sole_producer(ValueId value) const {
    return value && uses(value) == 1 ? producer<T>(value) : Match<T>{};
  }

  /// Nodes emitted from now on also do the work of `earlier`, and cover its origins.
  void absorb(const Node& earlier);
  /// Keeps the names of `from` alive on `to`, where from = Transpose(to, permutation).
  void carry_names(ValueId from, ValueId to, const Ints& permutation);

  ValueIds emit_all(Op op, ValueIds inputs) override;

 private:
  friend class Rewriter;
  Patch(Rewriter& rewriter, Graph& graph, const Node& node)
      : Builder(graph, node.origins), rewriter_(&rewriter), node_(&node) {}

  Rewriter* rewriter_;
  const Node* node_;
};

/// Returns the values that replace the outputs of patch.node(), or nothing to leave it alone. An output that nothing
/// reads may be replaced by none. The replacements take over the names, and their types are checked.
using Rule = std::function<ValueIds(Patch&)>;

struct RewriteOptions {
  /// Replace a node by its results when they are known, as soon as it is copied or emitted.
  bool fold_constants = true;
  /// The rules are offered every node again until none applies, or this many times.
  int most_rounds = 16;
};

/// Offers each node, in order, to the first rule that takes it, and drops what nothing reads any more. No rule can
/// add, drop or rename an input, output or state. Constants are freed as they fall out of use, so move `graph` in.
Graph rewrite(Graph graph, std::span<const Rule> rules, const RewriteOptions& options = {});

}  // namespace brink
