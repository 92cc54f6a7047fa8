#include "ops/core/axis_permutation.h"

#include "base/numbers.h"

namespace brink {

Axis AxisPermutation::moved(Axis axis) const { return inverse_permutation(permutation_)[axis.in(permutation_.size())]; }

Ints AxisPermutation::moved(Ints axes) const {
  for (int64_t& axis : axes) axis = moved(Axis(axis)).as_written();
  return axes;
}

void AxisPermutation::move_axes(size_t input) {
  if (!inputs_.has(input)) return;
  const Tensor& axes = inputs_[input];
  changes_.push_back({input, from_integers(axes.type(), axes.shape(), moved(to_integers(axes)))});
}

void AxisPermutation::reorder(size_t input) {
  if (!inputs_.has(input)) return;
  const int64_t rank = std::ssize(permutation_);
  const int64_t length = inputs_.shape(input)[0].value();
  if (length != rank && length != 2 * rank) return;
  Ints order;
  for (int64_t i = 0; i < length; ++i) order.push_back(i / rank * rank + permutation_[i % rank]);
  changes_.push_back({.input = input, .order = std::move(order)});
}

void AxisPermutation::supply_axes(size_t input, const Ints& axes) {
  changes_.push_back({input, integer_list(moved(axes))});
}

bool is_constant_or_absent(const Inputs& in, size_t input) { return !in.has(input) || in.constant(input) != nullptr; }

bool is_list_or_absent(const Inputs& in, size_t input) {
  return !in.has(input) || (in.shape(input).is_static() && in.rank(input) == 1);
}

}  // namespace brink
