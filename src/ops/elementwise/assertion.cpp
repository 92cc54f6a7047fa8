#include "ops/elementwise/assertion.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/core/checks.h"

namespace brink::ops {

bool Assertion::holds(const Tensor& condition) {
  if (condition.type() == ElementType::boolean) {
    const std::byte* end = condition.data() + condition.size();
    return std::find(condition.data(), end, std::byte{0}) == end;
  }
  const auto is_finite = [](auto value) { return std::isfinite(value); };
  if (condition.type() == ElementType::f64) return std::ranges::all_of(condition.values<double>(), is_finite);
  const Tensor numbers = converted(condition, ElementType::f32);
  return std::ranges::all_of(numbers.values<float>(), is_finite);
}

ElementTypes Assertion::element_types(const Inputs& in) const {
  const ElementType type = in.element(1);
  if (type != ElementType::boolean && !is_float(type)) throw InvalidModel("it cannot check {}", type);
  return {in.element(0)};
}

Shapes Assertion::shapes(const Inputs& in) const { return {in.shape(0)}; }

std::optional<size_t> Assertion::carried_axis(const Inputs&, size_t input, size_t axis) const {
  return axis_if(input == 0, axis);
}

void Assertion::evaluate(const Inputs& in, Outputs& out) const {
  if (!holds(in[1])) throw InvalidArgument("{}", failure);
  out.set(0, in[0]);
}

}  // namespace brink::ops
