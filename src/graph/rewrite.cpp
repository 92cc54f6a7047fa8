// A round copies the graph node by node, folds each copy if its results are known, and otherwise offers it to the
// rules. A replacement is only recorded: later nodes read it instead, and the copy that it replaces is dropped at the
// end of the round. Counts of uses include the readers that are yet to be copied, so that a rule can tell whether a
// value is its alone, and a constant is freed after its last reader.
#include "graph/rewrite.h"

#include <algorithm>

#include "base/errors.h"
#include "base/limits.h"
#include "graph/copier.h"
#include "graph/evaluate.h"
#include "graph/verify.h"

namespace brink {

/// One round: copies a graph node by node, trying the rules on each copy.
class Rewriter {
 public:
  Rewriter(Graph source, std::span<const Rule> rules, bool fold_constants)
      : source_(std::move(source)),
        source_uses_(count_uses(source_)),
        unread_(source_uses_),
        copier_(Copier::moving(source_, target_)),
        rules_(rules),
        fold_constants_(fold_constants) {}

  Graph run() {
    copier_.copy_sources();
    for (const Port& port : source_.inputs()) expect_uses(port.value, copier_(port.value));
    for (const State& state : source_.states()) expect_uses(state.read, copier_(state.read));
    // An output that is a constant must outlive the nodes that also read it.
    for (const Port& port : source_.outputs()) bring_constant(port.value);
    for (const State& state : source_.states()) bring_constant(state.write);
    for (const Node& node : source_.nodes()) visit(node);
    copier_.copy_sinks();
    // Every run ends with a round that changes nothing, and that one need not copy the graph twice.
    const bool all_alive = !changed_ && std::find(released_.begin(), released_.end(), true) == released_.end();
    return all_alive ? std::move(target_) : without_dead_code(std::move(target_));
  }

  bool changed() const { return changed_; }
  std::int32_t& uses(ValueId value) {
    if (static_cast<size_t>(value.index) >= uses_.size()) uses_.resize(target_.value_count());
    return uses_.at(value.index);
  }

  ValueIds emit(Op op, ValueIds inputs, const Origins& origins) {
    const Node& node = target_.add_node(std::move(op), std::move(inputs), origins);
    count_new_nodes();
    ValueIds constants = folded(node);
    return constants.empty() ? node.outputs : constants;
  }

 private:
  /// The readers of `from` that are yet to be copied will read `to`.
  void expect_uses(ValueId from, ValueId to) { uses(to) += source_uses_[from.index]; }

  void bring_constant(ValueId value) {
    if (value && !copier_.is_bound(value) && source_.producer(value) == nullptr) expect_uses(value, copier_(value));
  }

  /// Also counts the nodes that a rule added to the graph directly.
  void count_new_nodes() {
    for (; counted_nodes_ < target_.nodes().size(); ++counted_nodes_) {
      for (const ValueId input : target_.nodes()[counted_nodes_].inputs) {
        if (input) ++uses(input);
      }
    }
  }

  void visit(const Node& original) {
    for (const ValueId input : original.inputs) bring_constant(input);
    const size_t first_value = target_.value_count();
    const Node& node = copier_.copy(original);
    counted_nodes_ = target_.nodes().size();  // Its inputs' uses were counted while they were expected.
    for (const ValueId input : original.inputs) {
      if (input && --unread_[input.index] == 0) source_.release_constant(input);
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) expect_uses(original.outputs[i], node.outputs[i]);

    ValueIds replacements = folded(node);
    for (auto rule = rules_.begin(); replacements.empty() && rule != rules_.end(); ++rule) {
      Patch patch(*this, target_, node);
      replacements = (*rule)(patch);
      count_new_nodes();
      changed_ = changed_ || !replacements.empty();
    }
    if (!replacements.empty()) replace(original, node, replacements);
    for (size_t index = target_.value_count(); index-- > first_value;)
      release_if_unused({static_cast<std::int32_t>(index)});
  }

  void replace(const Node& original, const Node& node, const ValueIds& replacements) {
    if (replacements.size() != node.outputs.size()) {
      throw InternalError("a rewrite of {} gave {} values for {} outputs", describe(node), replacements.size(),
                          node.outputs.size());
    }
    for (size_t i = 0; i < replacements.size(); ++i) {
      const ValueId from = node.outputs[i];
      const ValueId to = replacements[i];
      if (!to && uses(from) == 0) continue;
      if (!to || target_.element(to) != target_.element(from) || !compatible(target_.shape(to), target_.shape(from))) {
        throw InternalError("a rewrite of {} changed the type of {}", describe(node), describe(target_, from));
      }
      copier_.bind(original.outputs[i], to);
      uses(from) -= source_uses_[original.outputs[i].index];
      expect_uses(original.outputs[i], to);
    }
  }

  /// The node's results as constants, or nothing.
  ValueIds folded(const Node& node) {
    if (!fold_constants_) return {};
    std::vector<Tensor> results;
    const auto is_constant = [&](ValueId id) { return target_.constant(id) != nullptr; };
    if (std::all_of(node.outputs.begin(), node.outputs.end(), is_constant)) {
      for (const ValueId output : node.outputs) results.push_back(*target_.constant(output));
    } else if (is_worth_evaluating(node)) {
      std::vector<Tensor> inputs;
      for (const ValueId input : node.inputs) inputs.push_back(input ? *target_.constant(input) : Tensor());
      results = evaluate(node, inputs);
    }
    ValueIds constants;
    for (Tensor& result : results) constants.push_back(target_.add_constant(std::move(result)));
    return constants;
  }

  bool is_worth_evaluating(const Node& node) const {
    if (!node.op.is_foldable() || !target_.facts(node.inputs).all_constant()) return false;
    int64_t allowed = 0;
    for (const ValueId input : node.inputs) allowed += input ? 2 * target_.constant(input)->size() : 0;
    for (const ValueId output : node.outputs) {
      const TensorType& type = target_.fact(output).type;
      if (!type.shape.is_static()) continue;
      const int64_t count = type.shape.element_count().value();
      if (count > allowed && count * static_cast<int64_t>(size_of(type.element)) > limits::kFoldedBytes) return false;
    }
    return true;
  }

  /// Frees a constant that nothing reads, and takes a dead node's reads out of the counts.
  void release_if_unused(ValueId first) {
    released_.resize(target_.nodes().size());
    for (ValueIds pending{first}; !pending.empty();) {
      const ValueId value = pending.back();
      pending.pop_back();
      if (uses(value) > 0) continue;
      const auto index = target_.value(value).producer;
      if (!index) {
        target_.release_constant(value);
        continue;
      }
      const Node& node = target_.nodes()[*index];
      const auto is_read = [&](ValueId output) { return uses(output) > 0; };
      if (released_[*index] || std::any_of(node.outputs.begin(), node.outputs.end(), is_read)) continue;
      released_[*index] = true;
      for (const ValueId input : node.inputs) {
        if (input && --uses(input) == 0) pending.push_back(input);
      }
    }
  }

  Graph source_;
  Graph target_;
  std::vector<std::int32_t> source_uses_;
  /// By source value: its readers that have not been copied yet.
  std::vector<std::int32_t> unread_;
  /// By target value: its live readers, and those yet to be copied.
  std::vector<std::int32_t> uses_;
  std::vector<bool> released_;
  size_t counted_nodes_ = 0;
  Copier copier_;
  std::span<const Rule> rules_;
  bool fold_constants_;
  bool changed_ = false;
};

std::int32_t Patch::uses(ValueId value) const { return rewriter_->uses(value); }

void Patch::absorb(const Node& earlier) {
  Origins merged = earlier.origins;
  for (const Origin& origin : origins()) {
    if (std::find(merged.begin(), merged.end(), origin) == merged.end()) merged.push_back(origin);
  }
  set_origins(std::move(merged));
}

void Patch::carry_names(ValueId from, ValueId to, const Ints& permutation) {
  const std::vector<SourceName> names = graph().value(from).names;
  for (SourceName name : names) {
    name.permutation = name.permutation.empty() ? permutation : permuted(permutation, name.permutation);
    if (is_identity_permutation(name.permutation)) name.permutation.clear();
    graph().add_name(to, std::move(name));
  }
}

ValueIds Patch::emit_all(Op op, ValueIds inputs) {
  return rewriter_->emit(std::move(op), std::move(inputs), origins());
}

Graph rewrite(Graph graph, std::span<const Rule> rules, const RewriteOptions& options) {
  for (int round = 0; round < options.most_rounds; ++round) {
#ifdef BRINK_CHECK_PASSES
    const Signature before = signature_of(graph);
#endif
    Rewriter rewriter(std::move(graph), rules, options.fold_constants);
    graph = rewriter.run();
#ifdef BRINK_CHECK_PASSES
    verify(graph, before);
#endif
    if (!rewriter.changed()) break;
  }
  return graph;
}

}  // namespace brink
