#include "ops/core/loop_control.h"

#include <algorithm>

#include "base/errors.h"
#include "base/limits.h"
#include "base/numbers.h"
#include "base/threads/cancellation.h"

namespace brink::ops {

bool is_true(const Tensor& condition) {
  if (condition.size() != 1) throw InvalidModel("the condition is {}, but must be a single value", condition);
  return real_at(condition, 0) != 0;
}

void require_stackable(const Tensor& part, std::span<const int64_t> first_shape) {
  if (std::ranges::equal(part.shape(), first_shape)) return;
  throw InvalidModel("a loop's output changes from {}{} to {}, so it cannot be stacked", part.type(), first_shape,
                     part);
}

LoopControl::LoopControl(const Tensor* limit, const Tensor* condition, int64_t largest_input)
    : has_condition_(condition != nullptr), is_going_(condition == nullptr || is_true(*condition)) {
  if (limit != nullptr) {
    if (limit->size() != 1) throw InvalidModel("the limit is {}, but must be a single value", *limit);
    limit_ = to_integers(*limit)[0];
  }
  // Exporters give a loop that has no length the largest integer.
  most_ = limit_ < INT32_MAX ? limit_ : std::max(limits::kLoopIterations, largest_input);
}

bool LoopControl::next() {
  if (!is_going_ || ++iteration_ >= limit_) return false;
  if (iteration_ == most_ || (!has_condition_ && limit_ > most_)) {
    throw Unsupported("a loop is past the limit of {} iterations\n  hint: check its trip count and its condition",
                      most_);
  }
  throw_if_cancelled();
  return true;
}

}  // namespace brink::ops
