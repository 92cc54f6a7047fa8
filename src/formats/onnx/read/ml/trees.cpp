// The three operators for trees become one TreeEnsemble, followed by arithmetic on its scores.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/numbers.h"
#include "formats/onnx/ml_domain.h"
#include "formats/onnx/read/ml/scores.h"
#include "ops/layers/tree_ensemble.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;
using Link = Forest::Link;
using Aggregate = TreeEnsemble::Aggregate;

/// In the order of their numbers in TreeEnsemble.
enum class TreeAggregate : std::uint8_t { average, sum, min, max };

std::int32_t tree_index(int64_t value) {
  if (value < 0 || value >= std::numeric_limits<std::int32_t>::max()) {
    throw InvalidModel("its trees hold the index {}", value);
  }
  return static_cast<std::int32_t>(value);
}

void require_length(std::string_view name, size_t length, size_t wanted) {
  if (length != wanted) throw InvalidModel("its attribute '{}' has {} entries, not {}", name, length, wanted);
}

std::span<const int64_t> tree_column(NodeReader& n, std::string_view name, size_t length) {
  const std::span<const int64_t> column = integer_view(n, name);
  require_length(name, column.size(), length);
  return column;
}

/// From a list of f32, or else from a tensor.
Tensor tree_reals(NodeReader& n, const std::string& name) {
  const std::vector<float> values = n.reals(name);
  return n.has(name + "_as_tensor") ? n.tensor(name + "_as_tensor") : Tensor::of({std::ssize(values)}, values);
}

/// What both layouts say of each node's test.
struct NodeTests {
  NodeTests(NodeReader& n, size_t count, Tensor given)
      : features(tree_column(n, "nodes_featureids", count)),
        takes_nan(integer_view(n, "nodes_missing_value_tracks_true")),
        thresholds(std::move(given)) {
    n.ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});
    if (std::cmp_not_equal(thresholds.size(), count)) {
      throw InvalidModel("it has {} thresholds for {} nodes", thresholds.size(), count);
    }
  }

  /// Less its links.
  Forest::Branch branch(size_t node, Forest::Test test) const {
    return {.threshold = real_at(thresholds, static_cast<int64_t>(node)),
            .feature = tree_index(features[node]),
            .test = test,
            .takes_nan = node < takes_nan.size() && takes_nan[node] != 0};
  }

  std::span<const int64_t> features;
  std::span<const int64_t> takes_nan;
  Tensor thresholds;
};

/// Finds a node's place in the lists from the numbers of its tree and of itself.
class NodePlaces {
 public:
  NodePlaces(std::span<const int64_t> trees, std::span<const int64_t> nodes)
      : trees_(trees), nodes_(nodes), sorted_(tree_index(std::ssize(nodes))) {
    std::iota(sorted_.begin(), sorted_.end(), 0);
    const auto key = [&](std::int32_t place) { return key_at(place); };
    if (!std::ranges::is_sorted(sorted_, {}, key)) std::ranges::sort(sorted_, {}, key);
    if (const auto twice = std::ranges::adjacent_find(sorted_, {}, key); twice != sorted_.end()) {
      throw InvalidModel("its tree {} has the node {} twice", trees[*twice], nodes[*twice]);
    }
  }

  std::int32_t find(int64_t tree, int64_t node) {
    const std::pair wanted(tree, node);
    // Exporters count a tree's nodes from 0, and one tree is asked about at a time.
    if (node < 0 || node >= std::ssize(sorted_) - tree_start_ || key_at(sorted_[tree_start_ + node]) != wanted) {
      const auto found = std::ranges::lower_bound(sorted_, wanted, {}, [&](auto place) { return key_at(place); });
      if (found == sorted_.end() || key_at(*found) != wanted)
        throw InvalidModel("its tree {} has no node {}", tree, node);
      if (node >= 0 && node <= found - sorted_.begin()) tree_start_ = found - sorted_.begin() - node;
      return *found;
    }
    return sorted_[tree_start_ + node];
  }

 private:
  std::pair<int64_t, int64_t> key_at(std::int32_t place) const { return {trees_[place], nodes_[place]}; }

  std::span<const int64_t> trees_;
  std::span<const int64_t> nodes_;
  std::vector<std::int32_t> sorted_;
  int64_t tree_start_ = 0;
};

/// The layout of TreeEnsembleRegressor and TreeEnsembleClassifier: lists of nodes and of weights, which name each other
/// by tree and number.
class ListedTrees {
 public:
  /// The attributes of the weights start with `prefix`.
  ListedTrees(NodeReader& n, const std::string& prefix)
      : targets(integer_view(n, prefix + "_ids")),
        weights(tree_reals(n, prefix + "_weights")),
        trees_(integer_view(n, "nodes_treeids")),
        places_(trees_, tree_column(n, "nodes_nodeids", trees_.size())) {
    require_length(prefix + "_weights", weights.size(), targets.size());
    read_nodes(n);
    const auto trees = tree_column(n, prefix + "_treeids", targets.size());
    const auto nodes = tree_column(n, prefix + "_nodeids", targets.size());
    for (size_t i = 0; i < targets.size(); ++i) leaves_.push_back(links_[places_.find(trees[i], nodes[i])]);
  }

  /// Each leaf keeps only its first weight.
  void drop_further_weights() {
    std::vector<bool> is_weighed(forest_.leaf_starts.size());
    for (Link& leaf : leaves_) {
      if (leaf < 0 && is_weighed[~leaf]) leaf = 0;
      if (leaf < 0) is_weighed[~leaf] = true;
    }
  }

  /// Hands the trees over. With `counts_votes`, as many targets again count the leaves that weigh each.
  Forest forest(int64_t target_count, bool drops_zeros, bool counts_votes = false) && {
    const auto for_each_weight = [&](const auto& visit) {
      for (int64_t i = 0; i < std::ssize(targets); ++i) {
        if (targets[i] >= target_count)
          throw InvalidModel("a leaf weighs the target {} of {}", targets[i], target_count);
        // Old exporters also weigh inner nodes, to no effect.
        if (leaves_[i] >= 0) continue;
        const double value = real_at(weights, i);
        if (value != 0 || !drops_zeros) visit(~leaves_[i], Forest::Weight{value, tree_index(targets[i])});
        if (counts_votes) visit(~leaves_[i], Forest::Weight{1, tree_index(target_count + targets[i])});
      }
    };
    forest_.targets = tree_index(target_count) * int64_t{counts_votes ? 2 : 1};
    std::vector<std::int32_t>& starts = forest_.leaf_starts;
    if (targets.size() > INT32_MAX / 2) throw Unsupported("its {} weights are too many", targets.size());
    for_each_weight([&](Link leaf, const Forest::Weight&) { ++starts[leaf + 1]; });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    forest_.weights.resize(starts.back());
    std::vector<std::int32_t> next = starts;
    for_each_weight([&](Link leaf, const Forest::Weight& weight) { forest_.weights[next[leaf]++] = weight; });
    return std::move(forest_);
  }

  std::span<const int64_t> targets;
  Tensor weights;

 private:
  void read_nodes(NodeReader& n) {
    const size_t count = trees_.size();
    const std::vector<std::string_view> modes = n.texts("nodes_modes");
    require_length("nodes_modes", modes.size(), count);
    const NodeTests tests(n, count, tree_reals(n, "nodes_values"));
    const auto if_true = tree_column(n, "nodes_truenodeids", count);
    const auto if_false = tree_column(n, "nodes_falsenodeids", count);
    Link branches = 0;
    Link leaves = 0;
    for (const std::string_view mode : modes) links_.push_back(mode == "LEAF" ? ~leaves++ : branches++);
    forest_.leaf_starts.resize(leaves + 1);
    forest_.branches.reserve(branches);
    std::unordered_set<int64_t> started;
    for (size_t i = 0; i < count; ++i) {
      // A tree's root is the first of its nodes in the lists.
      if ((i == 0 || trees_[i] != trees_[i - 1]) && started.insert(trees_[i]).second)
        forest_.roots.push_back(links_[i]);
      if (links_[i] < 0) continue;
      const auto* const mode = std::ranges::find(kTreeTests, modes[i]);
      if (mode == kTreeTests.end()) throw Unsupported("brink does not support the node mode '{}'", modes[i]);
      Forest::Branch branch = tests.branch(i, static_cast<Forest::Test>(mode - kTreeTests.begin()));
      branch.if_true = links_[places_.find(trees_[i], if_true[i])];
      branch.if_false = links_[places_.find(trees_[i], if_false[i])];
      forest_.branches.push_back(branch);
    }
  }

  std::span<const int64_t> trees_;
  NodePlaces places_;
  Forest forest_;
  /// By node.
  std::vector<Link> links_;
  /// By weight. One that is no leaf does not count.
  std::vector<Link> leaves_;
};

/// The layout of TreeEnsemble, whose links are places in its lists. A test for membership becomes a chain of equals.
Forest indexed_trees(NodeReader& n) {
  const Ints modes = to_integers(n.tensor("nodes_modes"));
  const NodeTests tests(n, modes.size(), n.tensor("nodes_splits"));
  const auto links = [&](const std::string& side) {
    return [nodes = tree_column(n, "nodes_" + side + "nodeids", modes.size()),
            are_leaves = tree_column(n, "nodes_" + side + "leafs", modes.size())](size_t i) {
      if (are_leaves[i] == 0 && nodes[i] >= std::ssize(nodes)) throw InvalidModel("it has no node {}", nodes[i]);
      return are_leaves[i] != 0 ? ~tree_index(nodes[i]) : tree_index(nodes[i]);
    };
  };
  const auto if_true = links("true");
  const auto if_false = links("false");
  // Each set ends with NaN.
  const auto members = n.has("membership_values") ? to_reals(n.tensor("membership_values")) : std::vector<double>();
  auto member = members.begin();

  Forest forest{.targets = tree_index(n.integer("n_targets", 1))};
  for (const int64_t root : integer_view(n, "tree_roots")) forest.roots.push_back(tree_index(root));
  forest.branches.resize(modes.size());
  for (size_t i = 0; i < modes.size(); ++i) {
    if (modes[i] < 0 || modes[i] > std::ssize(kTreeTests)) throw InvalidModel("a node has the mode {}", modes[i]);
    const bool has_set = modes[i] == std::ssize(kTreeTests);
    Forest::Branch branch = tests.branch(i, has_set ? Forest::Test::equal : static_cast<Forest::Test>(modes[i]));
    branch.if_true = if_true(i);
    branch.if_false = if_false(i);
    if (has_set) branch.threshold = NAN;
    for (; has_set && member != members.end() && !std::isnan(*member); ++member) {
      if (!std::isnan(branch.threshold)) {
        forest.branches.push_back(branch);
        branch.if_false = tree_index(std::ssize(forest.branches) - 1);
      }
      branch.threshold = *member;
    }
    if (has_set && member != members.end()) ++member;
    forest.branches[i] = branch;
  }
  const std::vector<double> weights = to_reals(n.tensor("leaf_weights"));
  forest.leaf_starts = {0};
  for (const int64_t target : tree_column(n, "leaf_targetids", weights.size())) {
    forest.weights.push_back({weights[forest.weights.size()], tree_index(target)});
    forest.leaf_starts.push_back(tree_index(std::ssize(forest.weights)));
  }
  return forest;
}

ValueId forest_scores(NodeReader& n, Forest forest, TreeAggregate aggregate = TreeAggregate::sum) {
  const auto trees = static_cast<double>(forest.roots.size());
  const Aggregate kind = aggregate == TreeAggregate::min   ? Aggregate::min
                         : aggregate == TreeAggregate::max ? Aggregate::max
                                                           : Aggregate::sum;
  const ValueId x = sample_rows(n, n.element(n.input(0)) == f64 ? f64 : f32);
  const ValueId y = n.emit(TreeEnsemble(std::move(forest), kind), {x});
  return aggregate == TreeAggregate::average ? div(n, y, scalar_like(n, y, trees)) : y;
}

ValueId plus_base(Builder& b, ValueId scores, std::vector<double> base) {
  if (base.empty()) return scores;
  const int64_t columns = b.shape(scores)[1].value();
  if (std::ssize(base) > columns) throw InvalidModel("it has {} base values for {} scores", base.size(), columns);
  base.resize(columns);
  return add(b, scores, b.constant(from_reals(b.element(scores), {columns}, base)));
}

ValueIds tree_regressor(NodeReader& n) {
  const auto aggregate = n.choice<TreeAggregate>("aggregate_function", "SUM", {"AVERAGE", "SUM", "MIN", "MAX"});
  const int64_t targets = n.integer("n_targets", 1);
  const std::vector<double> base = to_reals(tree_reals(n, "base_values"));
  if (!base.empty()) require_length("base_values", base.size(), targets);
  ListedTrees trees(n, "target");
  // As in ONNX Runtime. For the number of a classifier's leaf, skl2onnx repeats it once for each class.
  if (targets == 1) trees.drop_further_weights();
  Forest forest = std::move(trees).forest(targets, aggregate <= TreeAggregate::sum);
  const ValueId y = plus_base(n, forest_scores(n, std::move(forest), aggregate), base);
  return {transformed(n, cast(n, y, f32), post_transform(n))};
}

ValueIds tree_classifier(NodeReader& n) {
  const Ints labels = class_labels(n, "classlabels_int64s");
  const int64_t classes = std::ssize(labels);
  const PostTransform transform = post_transform(n);
  std::vector<double> base = to_reals(tree_reals(n, "base_values"));
  ListedTrees trees(n, "class");
  bool has_negatives = false;
  for (int64_t i = 0; i < trees.weights.size(); ++i) has_negatives = has_negatives || real_at(trees.weights, i) < 0;

  // For two classes, exporters give the score of the second as the only one, and call its class 0.
  if (classes == 2 && std::ranges::all_of(trees.targets, [](int64_t target) { return target == 0; })) {
    if (base.size() == 2) base.pop_back();
    const ValueId score = plus_base(n, forest_scores(n, std::move(trees).forest(1, true)), base);
    return {class_by_threshold(n, labels, score, has_negatives ? 0 : 0.5),
            both_scores(n, cast(n, score, f32), transform, !has_negatives)};
  }
  // A class that no leaf has weighed cannot win. That shows only beside negative scores.
  const bool counts_votes = classes > 2 && base.empty() && has_negatives;
  const ValueId all = forest_scores(n, std::move(trees).forest(classes, true, counts_votes));
  const ValueId scores = plus_base(n, counts_votes ? slice(n, all, 1, 0, classes) : all, base);
  ValueId ranked = scores;
  if (counts_votes) {
    const ValueId has_votes = cast(n, slice(n, all, 1, classes, 2 * classes), boolean);
    ranked = where(n, has_votes, scores, scalar_like(n, scores, std::numeric_limits<float>::lowest()));
  }
  return {best_class(n, labels, ranked), transformed(n, cast(n, scores, f32), transform)};
}

ValueIds tree_ensemble(NodeReader& n) {
  const auto numbered = [&]<class Enum>(std::string_view name, Enum fallback, Enum last) {
    const int64_t value = n.integer(name, static_cast<int64_t>(fallback));
    if (value < 0 || value > static_cast<int64_t>(last)) throw Unsupported("brink does not support {}={}", name, value);
    return static_cast<Enum>(value);
  };
  const ValueId y =
      forest_scores(n, indexed_trees(n), numbered("aggregate_function", TreeAggregate::sum, TreeAggregate::max));
  const PostTransform transform = numbered("post_transform", PostTransform::none, PostTransform::probit);
  return {cast(n, transformed(n, y, transform), n.element(n.input(0)))};
}

}  // namespace

void add_ml_trees(Translations& table) {
  table["ai.onnx.ml.TreeEnsemble"] = tree_ensemble;
  table["ai.onnx.ml.TreeEnsembleClassifier"] = tree_classifier;
  table["ai.onnx.ml.TreeEnsembleRegressor"] = tree_regressor;
}

}  // namespace brink::formats::onnx
