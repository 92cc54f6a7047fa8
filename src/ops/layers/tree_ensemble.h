#pragma once

#include <memory>

#include "ops/core/op.h"

namespace brink::ops {

/// Decision trees as flat tables. Several branches may lead to one branch or leaf.
struct Forest {
  /// The index of a branch, or ~index of a leaf.
  using Link = std::int32_t;
  enum class Test : std::uint8_t { less_or_equal, less, greater_or_equal, greater, equal, not_equal };

  struct Branch {
    double threshold = 0;
    std::int32_t feature = 0;
    Link if_true = 0;
    Link if_false = 0;
    Test test = Test::less_or_equal;
    /// Whether a feature that is NaN passes any test.
    bool takes_nan = false;
  };
  struct Weight {
    double value = 0;
    std::int32_t target = 0;
  };

  int64_t targets = 1;
  std::vector<Link> roots;
  std::vector<Branch> branches;
  std::vector<Weight> weights;
  /// Where each leaf's weights start, and then their number.
  std::vector<std::int32_t> leaf_starts;

  std::span<const Weight> weights_of(Link leaf) const {
    return {weights.data() + leaf_starts[~leaf], weights.data() + leaf_starts[~leaf + 1]};
  }
};

/// (x [N, features]), of f32 or f64: for each row, the weights of the leaves that it reaches, combined by target in the
/// order of the trees. A target that none of them weighs is 0.
/// The forest is no input, since a rounded threshold would send rows the wrong way.
class TreeEnsemble {
 public:
  static constexpr std::string_view kName = "TreeEnsemble";
  enum class Aggregate : std::uint8_t { sum, min, max };

  /// Throws InvalidModel for a link, a feature or a target that cannot be, and for a cycle.
  explicit TreeEnsemble(Forest forest, Aggregate aggregate = Aggregate::sum);

  const Forest& forest() const { return *forest_; }
  Aggregate aggregate() const { return aggregate_; }
  /// The most tests that one row can take.
  int64_t most_tests() const { return most_tests_; }
  /// On dense rows of `columns` features. It allocates nothing.
  template <class T>
  void run(const T* x, int64_t rows, int64_t columns, T* y) const;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const TreeEnsemble&) const = default;

 private:
  std::shared_ptr<const Forest> forest_;
  Aggregate aggregate_;
  int64_t features_ = 0;
  int64_t most_tests_ = 0;
};

}  // namespace brink::ops
