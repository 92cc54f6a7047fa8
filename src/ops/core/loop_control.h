#pragma once

#include <span>

#include "base/integers.h"
#include "brink/tensor.h"

// What If and Loop mean, apart from their bodies.
namespace brink::ops {

/// Throws InvalidModel unless the condition is a single value.
bool is_true(const Tensor& condition);

/// Throws InvalidModel unless an iteration's output has the shape that the first one's had.
void require_stackable(const Tensor& part, std::span<const int64_t> first_shape);

/// Counts the iterations of a Loop, and ends one that runs away.
class LoopControl {
 public:
  /// `limit` and `condition` may be null. `largest_input` counts elements.
  LoopControl(const Tensor* limit, const Tensor* condition, int64_t largest_input);

  /// Whether there is another iteration. Throws if the inference is cancelled.
  bool next();
  /// The present one, from 0.
  int64_t iteration() const { return iteration_; }
  /// Takes what the body gave. A loop without a condition input ignores it.
  void set_condition(const Tensor& condition) { is_going_ = !has_condition_ || is_true(condition); }
  /// The number of iterations, or 1 if that is not known.
  int64_t expected() const { return has_condition_ ? 1 : limit_; }

 private:
  bool has_condition_;
  bool is_going_;
  int64_t limit_ = INT64_MAX;
  int64_t most_;
  int64_t iteration_ = -1;
};

}  // namespace brink::ops
