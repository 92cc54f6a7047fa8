// TensorFlow 1 has no node that holds a branch: a Switch sends a tensor down one of two sides, and whatever reads it is
// on that side. So the branches form a tree, and each tensor and each emitted node is noted with its place in it. At a
// Merge, the nodes behind each input that lie in its branch become a body, and what they read from outside it becomes
// the If's arguments.
#include "formats/tensorflow/read/branches.h"

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "base/limits.h"
#include "formats/common/composite/size_lists.h"
#include "graph/copier.h"
#include "graph/operators/build.h"

namespace brink::formats::tensorflow {

Branches::BranchId Branches::branch_of(const std::string& tensor) const {
  const auto found = tensor_branches_.find(tensor);
  return found == tensor_branches_.end() ? kOutside : found->second;
}

void Branches::enter(const SourceNode& node, const Graph& graph) {
  // An opaque node is emitted after its translation has failed, and belongs with the node before this one.
  node_branches_.resize(graph.nodes().size(), current_);
  current_ = kOutside;
  for (const std::string& input : node.inputs) current_ = std::max(current_, branch_of(input));
  if (current_ == kOutside) return;
  for (const std::string& output : node.outputs) tensor_branches_[output] = current_;
}

Branches::BranchId Branches::inner_branch(ValueId predicate, bool taken_if) {
  const auto same = std::find_if(branches_.begin() + 1, branches_.end(), [&](const Branch& branch) {
    return branch.parent == current_ && branch.predicate == predicate && branch.taken_if == taken_if;
  });
  if (same != branches_.end()) return static_cast<BranchId>(same - branches_.begin());
  size_t depth = 0;
  for (BranchId outer = current_; outer != kOutside; outer = branches_[outer].parent) ++depth;
  if (depth >= limits::kSubgraphDepth) throw Unsupported("branches are nested more than {} deep", depth);
  branches_.push_back({current_, predicate, taken_if});
  return branches_.size() - 1;
}

ValueIds Branches::translate_switch(const SourceNode& node, Builder& b, ValueId data, ValueId predicate) {
  if (b.constant_value(predicate) != nullptr) {
    return known_integer(b, predicate, "predicate") != 0 ? ValueIds{{}, data} : ValueIds{data, {}};
  }
  for (const size_t port : {0, 1}) tensor_branches_[node.outputs[port]] = inner_branch(predicate, port == 1);
  return {data, data};
}

std::vector<size_t> Branches::nodes_for(const Graph& graph, ValueId result, BranchId branch, ValueIds& captured) const {
  std::set<size_t> nodes;
  for (ValueIds pending{result}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (!value || graph.constant(value) != nullptr) continue;
    const std::optional<size_t> producer = graph.value(value).producer;
    if (!producer || node_branches_[*producer] != branch) {
      if (std::find(captured.begin(), captured.end(), value) == captured.end()) captured.push_back(value);
    } else if (nodes.insert(*producer).second) {
      const ValueIds& inputs = graph.nodes()[*producer].inputs;
      pending.insert(pending.end(), inputs.begin(), inputs.end());
    }
  }
  return {nodes.begin(), nodes.end()};
}

Callee Branches::copy_of(const Graph& graph, ValueId result, BranchId branch, ValueIds& captured) const {
  return [&graph, &captured, result, nodes = nodes_for(graph, result, branch, captured)](Builder& inner,
                                                                                         const ValueIds& arguments) {
    Copier copier(graph, inner.graph());
    for (size_t i = 0; i < captured.size(); ++i) copier.bind(captured[i], arguments[i]);
    for (const size_t copied : nodes) copier.copy(graph.nodes()[copied]);
    return ValueIds{copier(result)};
  };
}

ValueIds Branches::predicates_of(const std::string& tensor) const {
  ValueIds predicates;
  for (BranchId id = branch_of(tensor); id != kOutside; id = branches_[id].parent) {
    predicates.push_back(branches_[id].predicate);
  }
  return predicates;
}

ValueId Branches::hoisted(const std::string& tensor, Builder& b, ValueId condition, const ops::Assertion& assertion) {
  const Callee skip = [](Builder& inner, const ValueIds&) {
    return ValueIds{ops::scalar(inner, ElementType::boolean, 1)};
  };
  for (BranchId id = branch_of(tensor); id != kOutside; id = branches_[id].parent) {
    const Branch& branch = branches_[id];
    // tf.Assert puts itself in a branch that is taken only when it fails.
    if (!branch.taken_if && condition == branch.predicate) continue;
    node_branches_.resize(b.graph().nodes().size(), current_);
    current_ = branch.parent;
    ValueIds captured;
    const Callee compute = copy_of(b.graph(), condition, id, captured);
    const Callee check = [&](Builder& inner, const ValueIds& arguments) {
      return inner.emit_all(assertion, {skip(inner, {})[0], compute(inner, arguments)[0]});
    };
    condition =
        emit_if(b, branch.predicate, captured, branch.taken_if ? check : skip, branch.taken_if ? skip : check)[0];
  }
  return condition;
}

ValueIds Branches::translate_merge(const SourceNode& node, Builder& b, const ValueIds& inputs) {
  std::vector<size_t> live;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) live.push_back(i);
  }
  const auto index = [&](size_t input) { return ops::scalar(b, ElementType::i32, static_cast<double>(input)); };
  if (live.empty()) return ValueIds(2);
  if (live.size() == 1) return {inputs[live[0]], index(live[0])};

  if (branches_[branch_of(node.inputs[live[1]])].taken_if) std::swap(live[0], live[1]);
  const BranchId sides[] = {branch_of(node.inputs[live[0]]), branch_of(node.inputs[live[1]])};
  const Branch first = branches_[sides[0]];
  const Branch second = branches_[sides[1]];
  if (live.size() != 2 || !first.taken_if || second.taken_if || first.predicate != second.predicate) {
    throw Unsupported("its inputs are not the two branches of one predicate");
  }
  current_ = first.parent;
  for (const std::string& output : node.outputs) tensor_branches_[output] = current_;

  ValueIds captured;
  const Callee then_branch = copy_of(b.graph(), inputs[live[0]], sides[0], captured);
  const Callee else_branch = copy_of(b.graph(), inputs[live[1]], sides[1], captured);
  const ValueId value = emit_if(b, first.predicate, captured, then_branch, else_branch)[0];
  return {value, ops::where(b, first.predicate, index(live[0]), index(live[1]))};
}

}  // namespace brink::formats::tensorflow
