#include "ops/movement/split.h"

#include "base/errors.h"
#include "ops/core/attribute_text.h"
#include "ops/core/axis_permutation.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {

ElementTypes Split::element_types(const Inputs& in) const {
  constexpr size_t kMostParts = 1 << 16;
  if (count == 0 || count > kMostParts) throw InvalidModel("a tensor cannot be split into {} parts", count);
  require_integer(in, 1);
  return ElementTypes(count, in.element(0));
}

Shapes Split::shapes(const Inputs& in) const {
  const Shape& x = in.shape(0);
  const size_t along = axis.in(x.rank());
  const auto parts = static_cast<int64_t>(count);
  Dims sizes;
  if (!in.has(1)) {
    sizes.assign(count, ceil_div(x[along], Dim(parts)));
    sizes.back() = x[along] - sizes[0] * (parts - 1);
  } else if (const auto constant = in.integers(1)) {
    sizes.assign(constant->begin(), constant->end());
  } else if (const auto symbolic = in.dims(1)) {
    sizes = *symbolic;
  } else {
    while (sizes.size() < count) sizes.push_back(Dim::unknown());
  }
  Dim total;
  Shapes result;
  for (const Dim& size : sizes) {
    total = total + size;
    result.push_back(with_size(x, along, size));
  }
  if (sizes.size() != count || provably_different(total, x[along])) {
    throw InvalidModel("axis {} of the shape {} cannot be split into {} parts of sizes {}", along, x, count, sizes);
  }
  return result;
}

std::optional<size_t> Split::carried_axis(const Inputs& in, size_t input, size_t input_axis) const {
  return axis_if(input == 0 && (count == 1 || input_axis != axis.in(in.rank(0))), input_axis);
}

void Split::permute_axes(AxisPermutation& permutation) { axis = permutation.moved(axis); }

std::string Split::attributes() const { return AttributeText().axis(axis).text(); }

void Split::evaluate(const Inputs& in, Outputs& out) const {
  const size_t along = axis.in(in.rank(0));
  const Ints strides = row_major_strides(in[0].shape());
  int64_t start = 0;
  for (size_t i = 0; i < count; ++i) {
    out.set(i, strided_copy(in[0], out.shape(i), strides, start * strides[along]));
    start += out.shape(i)[along];
  }
}

}  // namespace brink::ops
