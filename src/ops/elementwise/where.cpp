#include "ops/elementwise/where.h"

#include "base/errors.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/core/symbolic.h"

namespace brink::ops {

ElementTypes Where::element_types(const Inputs& in) const {
  if (in.element(0) != ElementType::boolean) throw InvalidModel("the condition is {}, not bool", in.element(0));
  return {common_type(in, {2, 1})};
}

Shapes Where::shapes(const Inputs& in) const { return {broadcast(in.shape(0), broadcast(in.shape(1), in.shape(2)))}; }

std::optional<Dims> Where::symbolic_value(const Inputs& in) const {
  const Shape shape = shapes(in)[0];
  const auto conditions = broadcast_elements(in, 0, shape);
  const auto chosen = broadcast_elements(in, 1, shape);
  auto result = broadcast_elements(in, 2, shape);
  if (!conditions || !chosen || !result) return std::nullopt;
  for (size_t i = 0; i < result->size(); ++i) {
    if ((*conditions)[i] == 0 || (*chosen)[i] == (*result)[i]) continue;
    (*result)[i] = (*conditions)[i].is_known() ? (*chosen)[i] : unknown_integer();
  }
  return result;
}

std::optional<size_t> Where::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  return aligned_axis(in, input, axis, broadcast_rank(in));
}

void Where::evaluate(const Inputs& in, Outputs& out) const {
  Tensor& y = out[0];
  const Tensor conditions = broadcast_to(in[0], y.shape());
  const Tensor chosen = broadcast_to(in[1], y.shape());
  ElementReader(in[2], y.shape()).copy(y.data(), y.size());
  for (int64_t i = 0; i < y.size(); ++i) {
    if (conditions.data()[i] != std::byte{0}) copy_elements(chosen, i, y, i);
  }
}

}  // namespace brink::ops
