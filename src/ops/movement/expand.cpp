#include "ops/movement/expand.h"

#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/core/symbolic.h"

namespace brink::ops {

Shapes Expand::shapes(const Inputs& in) const {
  const auto sizes = listed_sizes(in, 1);
  return {sizes ? broadcast(in.shape(0), *sizes) : Shape::unranked()};
}

std::optional<Dims> Expand::symbolic_value(const Inputs& in) const {
  return in.has_value(0) ? broadcast_elements(in, 0, shapes(in)[0]) : std::nullopt;
}

std::optional<size_t> Expand::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  const Shape y = shapes(in)[0];
  if (input != 0 || !y.is_ranked()) return std::nullopt;
  return aligned_axis(in, 0, axis, y.rank());
}

void Expand::evaluate(const Inputs& in, Outputs& out) const { out.set(0, broadcast_to(in[0], out.shape(0))); }

}  // namespace brink::ops
