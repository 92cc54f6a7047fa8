#include "ops/layers/tree_ensemble.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/errors.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"

namespace brink::ops {
namespace {

void check_tables(const Forest& forest) {
  const auto check_link = [&](Forest::Link link) {
    if (link >= 0 ? link < std::ssize(forest.branches) : ~link < std::ssize(forest.leaf_starts) - 1) return;
    throw InvalidModel("a tree leads to the {} {}, which it lacks", link >= 0 ? "node" : "leaf", std::max(link, ~link));
  };
  for (const Forest::Link root : forest.roots) check_link(root);
  for (const Forest::Branch& branch : forest.branches) {
    check_link(branch.if_true);
    check_link(branch.if_false);
    if (branch.feature < 0) throw InvalidModel("a tree tests the feature {}", branch.feature);
  }
  if (forest.targets < 1) throw InvalidModel("it has {} targets", forest.targets);
  for (const Forest::Weight& weight : forest.weights) {
    if (weight.target >= 0 && weight.target < forest.targets) continue;
    throw InvalidModel("a leaf weighs the target {}, but there are {}", weight.target, forest.targets);
  }
}

/// For each branch, the most tests from it to a leaf.
std::vector<std::int32_t> branch_heights(const std::vector<Forest::Branch>& branches) {
  std::vector<std::int32_t> parents(branches.size());
  for (const Forest::Branch& branch : branches) {
    for (const Forest::Link child : {branch.if_true, branch.if_false}) {
      if (child >= 0) ++parents[child];
    }
  }
  std::vector<Forest::Link> top_down;
  for (Forest::Link link = 0; link < std::ssize(branches); ++link) {
    if (parents[link] == 0) top_down.push_back(link);
  }
  for (size_t i = 0; i < top_down.size(); ++i) {
    for (const Forest::Link child : {branches[top_down[i]].if_true, branches[top_down[i]].if_false}) {
      if (child >= 0 && --parents[child] == 0) top_down.push_back(child);
    }
  }
  if (top_down.size() < branches.size()) throw InvalidModel("a node of a tree leads back to itself");

  std::vector<std::int32_t> heights(branches.size());
  const auto height = [&](Forest::Link link) { return link >= 0 ? heights[link] : 0; };
  for (auto link = top_down.rbegin(); link != top_down.rend(); ++link) {
    heights[*link] = 1 + std::max(height(branches[*link].if_true), height(branches[*link].if_false));
  }
  return heights;
}

/// With no jump, since the data would mislead it half of the time.
Forest::Link follow(const Forest::Branch& branch, double x) {
  constexpr unsigned kLess = 1;
  constexpr unsigned kEqual = 2;
  constexpr unsigned kGreater = 4;
  // By Test. The last is the opposite of what it lists, so that NaN passes it.
  static constexpr std::array<unsigned, 6> kPassing{kLess | kEqual, kLess, kGreater | kEqual, kGreater, kEqual, kEqual};
  const unsigned order = (x < branch.threshold) * kLess + (x == branch.threshold) * kEqual +  //
                         (x > branch.threshold) * kGreater;
  const bool is_listed = (order & kPassing[static_cast<size_t>(branch.test)]) != 0;
  const int passes = (is_listed != (branch.test == Forest::Test::not_equal)) | (branch.takes_nan & std::isnan(x));
  return branch.if_false ^ ((branch.if_false ^ branch.if_true) & -passes);
}

/// Calls reach(row, leaf) for each tree and row, in the order of the trees.
template <class T, class Reach>
void walk_trees(const Forest& forest, const T* x, int64_t rows, int64_t columns, const Reach& reach) {
  // Each step of a walk waits for memory, so several walks take turns.
  constexpr int64_t kWalks = 8;
  const Forest::Branch* branches = forest.branches.data();
  size_t tree = 0;
  int64_t row = 0;
  for (int64_t left = std::ssize(forest.roots) * rows; left > 0; left -= kWalks) {
    const int64_t count = std::min(kWalks, left);
    std::array<Forest::Link, kWalks> links;
    std::array<int64_t, kWalks> walked_rows;
    for (int64_t i = 0; i < count; ++i) {
      links[i] = forest.roots[tree];
      walked_rows[i] = row;
      if (++row == rows) row = 0;
      tree += row == 0 ? 1 : 0;
    }
    for (bool moves = true; moves;) {
      moves = false;
      for (int64_t i = 0; i < count; ++i) {
        if (links[i] < 0) continue;
        const Forest::Branch& branch = branches[links[i]];
        links[i] = follow(branch, x[walked_rows[i] * columns + branch.feature]);
        moves = true;
      }
    }
    for (int64_t i = 0; i < count; ++i) reach(walked_rows[i], links[i]);
  }
}

}  // namespace

TreeEnsemble::TreeEnsemble(Forest forest, Aggregate aggregate)
    : forest_(std::make_shared<const Forest>(std::move(forest))), aggregate_(aggregate) {
  check_tables(*forest_);
  const std::vector<std::int32_t> heights = branch_heights(forest_->branches);
  for (const Forest::Link root : forest_->roots) most_tests_ += root >= 0 ? heights[root] : 0;
  for (const Forest::Branch& branch : forest_->branches) features_ = std::max(features_, branch.feature + int64_t{1});
}

template <class T>
void TreeEnsemble::run(const T* x, int64_t rows, int64_t columns, T* y) const {
  // So many rows pass through one tree while it is in the cache, and they stay there for the next.
  constexpr int64_t kBlockRows = 256;
  const Forest& forest = *forest_;
  const bool sums = aggregate_ == Aggregate::sum;
  const std::span<T> results(y, rows * forest.targets);
  std::ranges::fill(results, sums ? T{0} : std::numeric_limits<T>::quiet_NaN());
  for (int64_t first = 0; first < rows; first += kBlockRows) {
    const auto reach = [&](int64_t row, Forest::Link leaf) {
      for (const Forest::Weight& weight : forest.weights_of(leaf)) {
        T& total = results[(first + row) * forest.targets + weight.target];
        const auto value = static_cast<T>(weight.value);
        total = sums ? total + value : aggregate_ == Aggregate::min ? std::fmin(total, value) : std::fmax(total, value);
      }
    };
    walk_trees(forest, x + first * columns, std::min(kBlockRows, rows - first), columns, reach);
  }
  if (!sums) std::ranges::replace_if(results, [](T total) { return std::isnan(total); }, T{0});
}

template void TreeEnsemble::run(const float*, int64_t, int64_t, float*) const;
template void TreeEnsemble::run(const double*, int64_t, int64_t, double*) const;

ElementTypes TreeEnsemble::element_types(const Inputs& in) const {
  const ElementType type = in.element(0);
  if (type != ElementType::f32 && type != ElementType::f64) throw InvalidModel("it takes f32 or f64, not {}", type);
  return {type};
}

Shapes TreeEnsemble::shapes(const Inputs& in) const {
  require_rank(in, 0, 2);
  if (in.shape(0)[1].known().value_or(features_) < features_) {
    throw InvalidModel("its trees read {} features, but its input has the shape {}", features_, in.shape(0));
  }
  return one_shape({in.shape(0)[0], forest_->targets});
}

std::optional<size_t> TreeEnsemble::carried_axis(const Inputs&, size_t, size_t axis) const {
  return axis_if(axis == 0, axis);
}

Dim TreeEnsemble::flops(const Inputs& in, const Shapes&) const {
  return in.shape(0)[0] * (most_tests_ + std::ssize(forest_->roots));
}

std::string TreeEnsemble::attributes() const {
  AttributeText text;
  text.add("trees", forest_->roots.size()).add("branches", forest_->branches.size());
  return text.choice("aggregate", aggregate_, {"sum", "min", "max"}).text();
}

void TreeEnsemble::evaluate(const Inputs& in, Outputs& out) const {
  const Tensor& x = in[0];
  if (x.type() == ElementType::f32) {
    run(x.values<float>().data(), x.shape()[0], x.shape()[1], out[0].values<float>().data());
  } else {
    run(x.values<double>().data(), x.shape()[0], x.shape()[1], out[0].values<double>().data());
  }
}

}  // namespace brink::ops
