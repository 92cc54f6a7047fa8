#include "formats/onnx/write/ml.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/json/json_list.h"
#include "base/numbers.h"
#include "formats/onnx/ml_domain.h"
#include "formats/onnx/tensors.h"
#include "formats/onnx/write/weights.h"
#include "ops/layers/tree_ensemble.h"

namespace brink::formats::onnx {
namespace {

using ops::Forest;
using ops::TreeEnsemble;

Spelling ml_operator(std::string op, int64_t version, ValueIds inputs = {}) {
  return {
      .op = std::move(op), .inputs = std::move(inputs), .domain = std::string(kMlDomain), .domain_version = version};
}

/// Every leaf of the file needs a weight.
Forest::Weight no_weight(const TreeEnsemble& op) {
  if (op.aggregate() != TreeEnsemble::Aggregate::sum) throw Unsupported("a leaf of one of its trees has no weight");
  return {};
}

/// The attributes of TreeEnsembleRegressor.
class NodeLists {
 public:
  explicit NodeLists(const TreeEnsemble& op) : op_(op), forest_(op.forest()), numbers_(forest_.branches.size(), -1) {}

  void add_tree(int64_t tree) {
    tree_ = tree;
    tree_start_ = std::ssize(trees_);
    add_node(forest_.roots[tree]);
    // The lists are their own queue.
    for (int64_t place = tree_start_; place < std::ssize(links_); ++place) {
      const bool is_leaf = links_[place] < 0;
      const Forest::Branch branch = is_leaf ? Forest::Branch{} : forest_.branches[links_[place]];
      modes_.push_back(is_leaf ? "LEAF" : kTreeTests[static_cast<size_t>(branch.test)]);
      features_.push_back(branch.feature);
      thresholds_.push_back(static_cast<float>(branch.threshold));
      takes_nan_.push_back(branch.takes_nan);
      if_true_.push_back(is_leaf ? 0 : add_node(branch.if_true));
      if_false_.push_back(is_leaf ? 0 : add_node(branch.if_false));
    }
  }

  void set_in(Spelling& node) const {
    node.set("nodes_treeids", trees_);
    node.set("nodes_nodeids", nodes_);
    node.set_texts("nodes_modes", modes_);
    node.set("nodes_featureids", features_);
    node.set_reals("nodes_values", thresholds_);
    if (std::ranges::count(takes_nan_, 1) > 0) node.set("nodes_missing_value_tracks_true", takes_nan_);
    node.set("nodes_truenodeids", if_true_);
    node.set("nodes_falsenodeids", if_false_);
    node.set("target_treeids", weight_trees_);
    node.set("target_nodeids", weight_nodes_);
    node.set("target_ids", targets_);
    node.set_reals("target_weights", weights_);
  }

 private:
  /// Returns its number in the tree. A branch is listed once in each tree, and a leaf each time.
  int64_t add_node(Forest::Link link) {
    if (link >= 0 && numbers_[link] >= tree_start_) return numbers_[link] - tree_start_;
    if (link >= 0) numbers_[link] = std::ssize(links_);
    nodes_.push_back(std::ssize(links_) - tree_start_);
    trees_.push_back(tree_);
    links_.push_back(link);
    if (link < 0) {
      for (const Forest::Weight& weight : forest_.weights_of(link)) add_weight(weight);
      if (forest_.weights_of(link).empty()) add_weight(no_weight(op_));
    }
    return nodes_.back();
  }

  void add_weight(const Forest::Weight& weight) {
    // For a single target, ONNX Runtime reads one weight of each leaf.
    if (forest_.targets == 1 && !weights_.empty() && weight_trees_.back() == tree_ &&
        weight_nodes_.back() == nodes_.back()) {
      weights_.back() += static_cast<float>(weight.value);
      return;
    }
    weight_trees_.push_back(tree_);
    weight_nodes_.push_back(nodes_.back());
    targets_.push_back(weight.target);
    weights_.push_back(static_cast<float>(weight.value));
  }

  const TreeEnsemble& op_;
  const Forest& forest_;
  /// By branch: its latest place in the lists.
  Ints numbers_;
  int64_t tree_ = 0;
  int64_t tree_start_ = 0;
  std::vector<Forest::Link> links_;
  Ints trees_, nodes_, features_, takes_nan_, if_true_, if_false_, weight_trees_, weight_nodes_, targets_;
  std::vector<std::string_view> modes_;
  std::vector<float> thresholds_, weights_;
};

Spelling as_regressor(const TreeEnsemble& op, ValueId x) {
  constexpr std::string_view kAggregates[] = {"SUM", "MIN", "MAX"};
  Spelling node = ml_operator("TreeEnsembleRegressor", 1, {x});
  node.set("n_targets", op.forest().targets);
  node.set_text("aggregate_function", kAggregates[static_cast<size_t>(op.aggregate())]);
  NodeLists lists(op);
  for (int64_t tree = 0; tree < std::ssize(op.forest().roots); ++tree) lists.add_tree(tree);
  lists.set_in(node);
  return node;
}

/// The branches as TreeEnsemble needs them: each root is one, and no two lead to the same. Tests for equality that do
/// become one test for membership.
struct UnsharedTrees {
  explicit UnsharedTrees(const Forest& forest) {
    std::vector<bool> is_taken(forest.branches.size());
    const auto take = [&](Forest::Link link) {
      if (link < 0) return link;
      if (is_taken[link]) throw Unsupported("ONNX Runtime takes no trees of f64 that share a branch");
      is_taken[link] = true;
      branches.push_back(forest.branches[link]);
      return static_cast<Forest::Link>(branches.size() - 1);
    };
    for (const Forest::Link root : forest.roots) {
      roots.push_back(std::ssize(branches));
      if (take(root) < 0) branches.push_back({.if_true = root, .if_false = root});
    }
    for (size_t i = 0; i < branches.size(); ++i) {
      Forest::Branch branch = branches[i];
      const size_t first_member = members.size();
      while (branch.test == Forest::Test::equal && branch.if_true >= 0 && branch.if_false >= 0) {
        const Forest::Branch& next = forest.branches[branch.if_false];
        if (next.test != branch.test || next.feature != branch.feature || next.if_true != branch.if_true) break;
        members.push_back(next.threshold);
        branch.takes_nan = branch.takes_nan || next.takes_nan;
        branch.if_false = next.if_false;
      }
      const bool has_set = members.size() > first_member;
      if (has_set) members.insert(members.end(), {branch.threshold, NAN});
      modes.push_back(has_set ? std::ssize(kTreeTests) : static_cast<int64_t>(branch.test));
      branch.if_true = take(branch.if_true);
      branch.if_false = take(branch.if_false);
      branches[i] = branch;
    }
  }

  Ints roots;
  std::vector<Forest::Branch> branches;
  Ints modes;
  /// Each set ends with NaN.
  std::vector<double> members;
};

/// Its leaves have one weight each, so the forest is repeated as often as a leaf has weights.
Spelling as_tree_ensemble(const TreeEnsemble& op, ValueId x, ElementType type) {
  const Forest& forest = op.forest();
  const UnsharedTrees trees(forest);
  size_t copies = 1;
  for (Forest::Link leaf = 0; leaf + 1 < std::ssize(forest.leaf_starts); ++leaf) {
    copies = std::max(copies, forest.weights_of(~leaf).size());
  }

  Ints all_roots, modes, features, takes_nan, targets;
  std::array<Ints, 2> children, are_leaves;
  std::vector<double> thresholds, members, weights;
  for (size_t copy = 0; copy < copies; ++copy) {
    const int64_t first = std::ssize(modes);
    const auto add_leaf = [&](Forest::Link leaf) {
      const auto all = forest.weights_of(leaf);
      const bool repeats = !all.empty() && op.aggregate() != TreeEnsemble::Aggregate::sum;
      const Forest::Weight weight = copy < all.size() ? all[copy] : repeats ? all[0] : no_weight(op);
      targets.push_back(weight.target);
      weights.push_back(weight.value);
      return std::ssize(targets) - 1;
    };
    for (const int64_t root : trees.roots) all_roots.push_back(first + root);
    modes.insert(modes.end(), trees.modes.begin(), trees.modes.end());
    members.insert(members.end(), trees.members.begin(), trees.members.end());
    for (const Forest::Branch& branch : trees.branches) {
      features.push_back(branch.feature);
      takes_nan.push_back(branch.takes_nan);
      thresholds.push_back(branch.threshold);
      for (const size_t side : {0, 1}) {
        const Forest::Link child = side == 0 ? branch.if_false : branch.if_true;
        are_leaves[side].push_back(child < 0);
        children[side].push_back(child < 0 ? add_leaf(child) : first + child);
      }
    }
  }

  Spelling node = ml_operator("TreeEnsemble", 5, {x});
  node.set("n_targets", forest.targets);
  node.set("aggregate_function", 1 + static_cast<int64_t>(op.aggregate()));
  node.set("tree_roots", all_roots);
  node.set_tensor("nodes_modes", encode_tensor({"", from_integers(ElementType::u8, {std::ssize(modes)}, modes)}));
  node.set("nodes_featureids", features);
  const auto set_list = [&](std::string_view name, const std::vector<double>& values) {
    node.set_tensor(name, encode_tensor({"", from_reals(type, {std::ssize(values)}, values)}));
  };
  set_list("nodes_splits", thresholds);
  if (!members.empty()) set_list("membership_values", members);
  node.set("nodes_missing_value_tracks_true", takes_nan);
  node.set("nodes_falsenodeids", children[0]);
  node.set("nodes_falseleafs", are_leaves[0]);
  node.set("nodes_truenodeids", children[1]);
  node.set("nodes_trueleafs", are_leaves[1]);
  node.set("leaf_targetids", targets);
  set_list("leaf_weights", weights);
  return node;
}

JsonList listed_in(const Graph& graph, const std::string& entry) {
  const auto found = graph.info.metadata.find(entry);
  return found != graph.info.metadata.end() ? parse_list(found->second) : JsonList{};
}

}  // namespace

Spelling spell_trees(const Graph& graph, const Node& node) {
  const TreeEnsemble& op = *node.op.as<TreeEnsemble>();
  // Only the newer operator gives f64, and its version of the domain lacks the older one.
  const bool needs_newer = std::ranges::any_of(graph.nodes(), [&](const Node& other) {
    return other.op.is<TreeEnsemble>() && graph.element(other.inputs[0]) == ElementType::f64;
  });
  const ValueId x = node.inputs[0];
  return needs_newer ? as_tree_ensemble(op, x, graph.element(x)) : as_regressor(op, x);
}

std::optional<LabelledOutput> labelled_output(const Graph& graph, const Port& port) {
  const ElementType type = graph.element(port.value);
  if (const JsonList strings = listed_in(graph, strings_entry(port.name));
      !strings.texts.empty() && type == ElementType::i64) {
    LabelledOutput output{ml_operator("LabelEncoder", 2), strings_entry(port.name)};
    output.maker.set("keys_int64s", first_integers(strings.texts.size()));
    output.maker.set_texts("values_strings", {strings.texts.begin(), strings.texts.end()});
    output.maker.set_text("default_string", strings.texts[0]);
    return output;
  }
  const JsonList keys = listed_in(graph, keys_entry(port.name));
  if ((keys.integers.empty() && keys.texts.empty()) || type != ElementType::f32) return std::nullopt;
  LabelledOutput output{ml_operator("ZipMap", 1), keys_entry(port.name)};
  if (keys.texts.empty()) {
    output.maker.set("classlabels_int64s", keys.integers);
  } else {
    output.maker.set_texts("classlabels_strings", {keys.texts.begin(), keys.texts.end()});
  }
  Encoder map;
  map.integer(1, keys.texts.empty() ? data_type(ElementType::i64) : kStringDataType);
  map.message(2, Encoder().message(1, Encoder().integer(1, data_type(type))));
  output.type = Encoder().message(4, Encoder().message(1, Encoder().message(5, map)));
  return output;
}

}  // namespace brink::formats::onnx
