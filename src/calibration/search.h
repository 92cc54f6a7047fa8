#pragma once

#include <functional>
#include <vector>

namespace brink::calibration {

/// For each candidate layer, whether it is widened.
using Selection = std::vector<bool>;

/// A search for few layers to widen. Noise is the power of the outputs' error over that of the outputs.
struct WideningProblem {
  /// By candidate, in the order in which they run: the candidates that feed it or that it feeds.
  std::vector<std::vector<std::size_t>> neighbours;
  /// The most noise that meets the target.
  double budget = 0;
  /// The noise on a few samples. Each call costs a compilation; none is repeated, and they grow with the logarithm of
  /// the number of candidates.
  std::function<double(const Selection&)> estimate;
  /// The noise on all of them. It is asked a few times.
  std::function<double(const Selection&)> verify;
};

/// With no layer widened the noise must be over the budget, and with all of them within it. The result is verified.
Selection few_to_widen(const WideningProblem& problem);
/// For each candidate, about how much of the noise it causes. Only `estimate` is used.
std::vector<double> blame_of(const WideningProblem& problem);

}  // namespace brink::calibration
