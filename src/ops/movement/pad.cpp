#include "ops/movement/pad.h"

#include <algorithm>

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/core/attribute_text.h"
#include "ops/core/axis_permutation.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/core/symbolic.h"

namespace brink::ops {
namespace {

/// The amounts before each axis and then after each, if their number is known.
std::optional<Dims> pad_amounts(const Inputs& in) {
  auto pads = integer_elements(in, 1);
  if (pads && pads->size() != 2 * in.rank(0)) {
    throw InvalidModel("the shape {} takes {} pads, but there are {}", in.shape(0), 2 * in.rank(0), pads->size());
  }
  return pads;
}

/// How many positions of an axis are cropped from its start, and how many are left after its end is too.
std::pair<int64_t, int64_t> cropped_and_kept(int64_t size, int64_t before, int64_t after) {
  const int64_t cropped = -std::clamp<int64_t>(before, -size, 0);
  return {cropped, std::max<int64_t>(size - cropped + std::clamp<int64_t>(after, -size, 0), 0)};
}

/// The position that stands in for one outside an axis, or -1 for the constant.
int64_t mirrored(Pad::Mode mode, int64_t position, int64_t size) {
  if (position >= 0 && position < size) return position;
  if (mode == Pad::Mode::constant) return -1;
  if (mode == Pad::Mode::edge || size == 1) return std::clamp<int64_t>(position, 0, size - 1);
  const int64_t period = mode == Pad::Mode::wrap ? size : mode == Pad::Mode::reflect ? 2 * size - 2 : 2 * size;
  const int64_t phase = position - floor_div(position, period) * period;
  return phase < size ? phase : period - phase - (mode == Pad::Mode::symmetric ? 1 : 0);
}

}  // namespace

ElementTypes Pad::element_types(const Inputs& in) const { return {common_type(in, {0, 2})}; }

Shapes Pad::shapes(const Inputs& in) const {
  require_single(in, 2);
  const auto pads = pad_amounts(in);
  if (!pads || !in.has_value(1)) return {Shape::unknown(in.rank(0))};
  Dims dims = in.shape(0).dims();
  bool keeps_nothing = false;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const Dim& before = (*pads)[axis];
    const Dim& after = (*pads)[dims.size() + axis];
    if (mode != Mode::constant && dims[axis].is_known() && before.is_known() && after.is_known()) {
      keeps_nothing = keeps_nothing || cropped_and_kept(dims[axis].value(), before.value(), after.value()).second == 0;
    }
    dims[axis] = dims[axis] + before + after;
  }
  if (keeps_nothing && all_known(dims) && provably_at_most(1, Shape(dims).element_count())) {
    throw InvalidModel("an empty axis has no elements to pad it with");
  }
  return {dims};
}

std::optional<size_t> Pad::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  const auto pads = pad_amounts(in);
  return axis_if(input == 0 && pads && (*pads)[axis] == 0 && (*pads)[in.rank(0) + axis] == 0, axis);
}

size_t Pad::permutable_inputs(const Inputs& in) const { return is_list_or_absent(in, 1) ? 1 : 0; }

void Pad::permute_axes(AxisPermutation& permutation) const { permutation.reorder(1); }

std::string Pad::attributes() const {
  return AttributeText().choice("mode", mode, {"constant", "edge", "reflect", "symmetric", "wrap"}).text();
}

void Pad::evaluate(const Inputs& in, Outputs& out) const {
  const Ints pads = to_integers(in[1]);
  const Ints shape = out.shape(0);
  Tensor y = in[0];
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t before = pads[axis];
    const int64_t after = pads[shape.size() + axis];
    if (before == 0 && after == 0) continue;
    // Cropping comes first, so what it removes is never mirrored.
    const auto [cropped, kept] = cropped_and_kept(y.shape()[axis], before, after);
    Ints indices(shape[axis]);
    for (int64_t i = 0; i < shape[axis]; ++i) {
      const int64_t index = mirrored(mode, i - std::max<int64_t>(before, 0), kept);
      indices[i] = index < 0 ? index : index + cropped;
    }
    y = take_along(y, axis, indices, in.has(2) ? in[2] : Tensor());
  }
  out.set(0, std::move(y));
}

}  // namespace brink::ops
