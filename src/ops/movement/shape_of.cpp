#include "ops/movement/shape_of.h"

#include "base/numbers.h"

namespace brink::ops {

ElementTypes ShapeOf::element_types(const Inputs&) const { return {ElementType::i64}; }

Shapes ShapeOf::shapes(const Inputs& in) const {
  return {in.shape(0).is_ranked() ? Shape{static_cast<int64_t>(in.rank(0))} : Shape::unknown(1)};
}

std::optional<Dims> ShapeOf::symbolic_value(const Inputs& in) const { return in.shape(0).dims(); }
void ShapeOf::evaluate(const Inputs& in, Outputs& out) const { out.set(0, integer_list(in[0].shape())); }

}  // namespace brink::ops
