#include "calibration/search.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace brink::calibration {
namespace {

using std::size_t;

constexpr size_t kMostBlameTrials = 32;
constexpr size_t kMostPruningTrials = 12;

size_t count_of(const Selection& selection) { return std::count(selection.begin(), selection.end(), true); }

/// The least number from `low` to `high` that passes, given that `high` does.
size_t least_passing(size_t low, size_t high, const std::function<bool(size_t)>& passes) {
  while (low < high) {
    const size_t middle = std::midpoint(low, high);
    if (passes(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return high;
}

class WideningSearch {
 public:
  explicit WideningSearch(const WideningProblem& problem)
      : problem_(problem), count_(problem.neighbours.size()), budget_(problem.budget) {}

  Selection run() {
    assign_blame();
    // The few samples may be kinder than the rest. Then they have to do better by as much.
    constexpr int kAttempts = 2;
    Selection selection;
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      selection = pruned(fewest_by_blame());
      const double noise = problem_.verify(selection);
      if (noise <= problem_.budget) return selection;
      budget_ = estimate(selection) * problem_.budget / noise;
    }
    for (size_t more = 1; count_of(selection) < count_; more *= 2) {
      const size_t wanted = count_of(selection) + more;
      for (auto layer = by_blame_.begin(); layer != by_blame_.end() && count_of(selection) < wanted; ++layer) {
        selection[*layer] = true;
      }
      if (problem_.verify(selection) <= problem_.budget) break;
    }
    return selection;
  }

  std::vector<double> blame() {
    assign_blame();
    return blame_;
  }

 private:
  /// Consecutive candidates, and the noise that they cause while all others are wide.
  struct Stretch {
    size_t begin;
    size_t end;
    double noise;

    size_t size() const { return end - begin; }
  };

  double estimate(const Selection& selection) {
    const auto [entry, is_new] = estimates_.try_emplace(selection);
    if (is_new) entry->second = problem_.estimate(selection);
    return entry->second;
  }
  bool passes(const Selection& selection) { return estimate(selection) <= budget_; }

  Stretch measured(size_t begin, size_t end) {
    Selection selection(count_, true);
    const double floor = estimate(selection);
    for (size_t layer = begin; layer < end; ++layer) selection[layer] = false;
    return {begin, end, std::max(0.0, std::min(estimate(selection), 1e30) - floor)};
  }

  /// Halves the noisiest stretch again and again. The noise of layers roughly adds up, so one half's gives the other's.
  void assign_blame() {
    std::vector<Stretch> stretches{measured(0, count_)};
    while (estimates_.size() < kMostBlameTrials) {
      const auto open_noise = [](const Stretch& stretch) { return stretch.size() > 1 ? stretch.noise : 0; };
      Stretch& worst = *std::max_element(stretches.begin(), stretches.end(),
                                         [&](const auto& a, const auto& b) { return open_noise(a) < open_noise(b); });
      if (open_noise(worst) <= budget_ / 16) break;
      const Stretch first = measured(worst.begin, std::midpoint(worst.begin, worst.end));
      // A small difference of two large figures is mostly their error.
      worst = first.noise > 0.75 * worst.noise ? measured(first.end, worst.end)
                                               : Stretch{first.end, worst.end, worst.noise - first.noise};
      stretches.push_back(first);
    }
    blame_.resize(count_);
    for (const Stretch& stretch : stretches) {
      for (size_t layer = stretch.begin; layer < stretch.end; ++layer) {
        blame_[layer] = stretch.noise / static_cast<double>(stretch.size());
      }
    }
    by_blame_.resize(count_);
    std::iota(by_blame_.begin(), by_blame_.end(), 0);
    std::stable_sort(by_blame_.begin(), by_blame_.end(), [&](size_t a, size_t b) { return blame_[a] > blame_[b]; });
  }

  Selection most_blamed(size_t count, bool with_neighbours) const {
    Selection selection(count_);
    for (size_t rank = 0; rank < count; ++rank) {
      selection[by_blame_[rank]] = true;
      if (!with_neighbours) continue;
      for (const size_t neighbour : problem_.neighbours[by_blame_[rank]]) selection[neighbour] = true;
    }
    return selection;
  }

  /// A wide layer gains little while a narrow neighbour rounds the tensor between them, and its conversions may even
  /// cost; so the worst layers are also tried together with their neighbours.
  Selection fewest_by_blame() {
    const size_t alone = least_passing(1, count_, [&](size_t count) { return passes(most_blamed(count, false)); });
    size_t groups = 0;
    while (groups < alone && count_of(most_blamed(groups + 1, true)) < alone) ++groups;
    if (groups == 0 || !passes(most_blamed(groups, true))) return most_blamed(alone, false);
    return most_blamed(least_passing(1, groups, [&](size_t count) { return passes(most_blamed(count, true)); }), true);
  }

  /// Narrows again what turns out not to be needed, trying only those that the blame leaves a chance.
  Selection pruned(Selection selection) {
    const size_t last_trial = estimates_.size() + kMostPruningTrials;
    for (auto layer = by_blame_.rbegin(); layer != by_blame_.rend() && estimates_.size() < last_trial; ++layer) {
      if (!selection[*layer] || estimate(selection) + blame_[*layer] / 4 > budget_) continue;
      selection[*layer] = false;
      selection[*layer] = count_of(selection) == 0 || !passes(selection);
    }
    return selection;
  }

  const WideningProblem& problem_;
  size_t count_;
  /// For estimates.
  double budget_;
  std::map<Selection, double> estimates_;
  std::vector<double> blame_;
  std::vector<size_t> by_blame_;
};

}  // namespace

Selection few_to_widen(const WideningProblem& problem) { return WideningSearch(problem).run(); }
std::vector<double> blame_of(const WideningProblem& problem) { return WideningSearch(problem).blame(); }

}  // namespace brink::calibration
