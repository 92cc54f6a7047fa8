#include "ops/movement/transpose.h"

#include <algorithm>

#include "base/errors.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/core/symbolic.h"

namespace brink::ops {

Shapes Transpose::shapes(const Inputs& in) const {
  if (!is_permutation(permutation)) throw InvalidModel("{} is not a permutation of axes", permutation);
  require_rank(in, 0, permutation.size());
  if (!in.shape(0).is_ranked()) return {Shape::unknown(permutation.size())};
  return one_shape(permuted(in.shape(0).dims(), permutation));
}

std::optional<Dims> Transpose::symbolic_value(const Inputs& in) const {
  auto elements = in.dims(0);
  if (!elements || elements->empty()) return elements;
  const Ints shape = in.shape(0).sizes();
  return strided_elements(*elements, permuted(shape, permutation), permuted(row_major_strides(shape), permutation));
}

std::optional<size_t> Transpose::carried_axis(const Inputs&, size_t, size_t axis) const {
  return inverse_permutation(permutation).at(axis);
}

std::string Transpose::attributes() const { return AttributeText().add("permutation", permutation).text(); }

void Transpose::evaluate(const Inputs& in, Outputs& out) const {
  Ints moved = permutation;
  erase_if(moved, [&](int64_t axis) { return in[0].shape()[axis] == 1; });
  const bool keeps_order = std::is_sorted(moved.begin(), moved.end());
  out.set(0, keeps_order ? in[0].reshaped(out.shape(0)) : transposed(in[0], permutation));
}

}  // namespace brink::ops
