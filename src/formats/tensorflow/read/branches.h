#pragma once

#include <unordered_map>

#include "formats/common/composite/calls.h"
#include "formats/common/import/import.h"
#include "ops/elementwise/assertion.h"

namespace brink::formats::tensorflow {

/// Translates Switch and Merge. On a constant predicate the branch that is not taken has no values at all. On any
/// other, both branches are emitted, and Merge moves them into the bodies of an If, which leaves the first copies
/// unused.
class Branches {
 public:
  /// Call before each node is translated: what it emits and gives is inside the innermost branch that it reads from.
  void enter(const SourceNode& node, const Graph& graph);
  bool is_inside_a_branch() const { return current_ != kOutside; }

  ValueIds translate_switch(const SourceNode& node, Builder& b, ValueId data, ValueId predicate);
  ValueIds translate_merge(const SourceNode& node, Builder& b, const ValueIds& inputs);

  /// The predicates of the branches that hold the tensor.
  ValueIds predicates_of(const std::string& tensor) const;
  /// A condition for outside all branches. It holds if the tensor's branch is not taken, or if `condition` does there.
  ValueId hoisted(const std::string& tensor, Builder& b, ValueId condition, const ops::Assertion& assertion);

 private:
  /// An index into branches_. A branch comes after the one that holds it.
  using BranchId = size_t;
  static constexpr BranchId kOutside = 0;

  struct Branch {
    BranchId parent;
    ValueId predicate;
    bool taken_if;
  };

  BranchId branch_of(const std::string& tensor) const;
  BranchId inner_branch(ValueId predicate, bool taken_if);
  /// The nodes of `branch` that `result` needs, in order. Adds what they read from outside to `captured`.
  std::vector<size_t> nodes_for(const Graph& graph, ValueId result, BranchId branch, ValueIds& captured) const;
  /// Those nodes as a function of `captured`, which may still grow.
  Callee copy_of(const Graph& graph, ValueId result, BranchId branch, ValueIds& captured) const;

  std::vector<Branch> branches_{Branch{}};
  BranchId current_ = kOutside;
  std::unordered_map<std::string, BranchId> tensor_branches_;
  /// By the index of each node in the graph.
  std::vector<BranchId> node_branches_;
};

}  // namespace brink::formats::tensorflow
