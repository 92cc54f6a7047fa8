#include "ops/quantized/lookup.h"

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/quantized/quantization.h"

namespace brink::ops {

ElementTypes Lookup::element_types(const Inputs& in) const {
  require_integer(in, 0);
  if (size_of(in.element(0)) > sizeof(std::int16_t)) throw InvalidModel("a table cannot cover {}", in.element(0));
  return {in.element(1)};
}

Shapes Lookup::shapes(const Inputs& in) const {
  require_shape(in, 1, {int64_t{1} << (8 * size_of(in.element(0)))});
  return {in.shape(0)};
}

std::optional<size_t> Lookup::carried_axis(const Inputs&, size_t input, size_t axis) const {
  return axis_if(input == 0, axis);
}

void Lookup::evaluate(const Inputs& in, Outputs& out) const {
  Ints positions = to_integers(in[0]);
  const auto first = static_cast<int64_t>(lowest_level(in.element(0)));
  for (int64_t& position : positions) position -= first;
  out.set(0, take_along(in[1], 0, positions).reshaped(in[0].shape()));
}

Tensor all_levels(ElementType type) {
  Ints levels = first_integers(size_t{1} << (8 * size_of(type)));
  const auto first = static_cast<int64_t>(lowest_level(type));
  for (int64_t& level : levels) level += first;
  return from_integers(type, {std::ssize(levels)}, levels);
}

}  // namespace brink::ops
