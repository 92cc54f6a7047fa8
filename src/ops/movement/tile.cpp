#include "ops/movement/tile.h"

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/core/axis_permutation.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/core/symbolic.h"

namespace brink::ops {
namespace {

/// The shape and the strides of a view that has an axis for each count of repeats, before the axis that it repeats.
std::pair<Ints, Ints> tiled_view(const Ints& x, const Ints& repeats) {
  const Ints dense = row_major_strides(x);
  Ints shape;
  Ints strides;
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    shape.insert(shape.end(), {repeats[axis], x[axis]});
    strides.insert(strides.end(), {0, dense[axis]});
  }
  return {std::move(shape), std::move(strides)};
}

}  // namespace

Shapes Tile::shapes(const Inputs& in) const {
  auto dims = listed_sizes(in, 1);
  if (!dims) return {Shape::unknown(in.rank(0))};
  if (dims->size() != in.rank(0)) throw InvalidModel("the shape {} cannot be repeated {} times", in.shape(0), *dims);
  for (size_t axis = 0; axis < dims->size(); ++axis) (*dims)[axis] = (*dims)[axis] * in.shape(0)[axis];
  return {*dims};
}

std::optional<Dims> Tile::symbolic_value(const Inputs& in) const {
  auto elements = in.dims(0);
  if (!elements || elements->empty()) return elements;
  const auto repeats = in.integers(1);
  if (!repeats) return std::nullopt;
  const auto [shape, strides] = tiled_view(in.shape(0).sizes(), *repeats);
  return strided_elements(*elements, shape, strides);
}

std::optional<size_t> Tile::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  const auto repeats = in.dims(1);
  return axis_if(input == 0 && repeats && repeats->at(axis) == 1, axis);
}

size_t Tile::permutable_inputs(const Inputs& in) const { return is_list_or_absent(in, 1) ? 1 : 0; }

void Tile::permute_axes(AxisPermutation& permutation) const { permutation.reorder(1); }

void Tile::evaluate(const Inputs& in, Outputs& out) const {
  const auto [shape, strides] = tiled_view(in[0].shape(), to_integers(in[1]));
  ElementReader(in[0], shape, strides).copy(out[0].data(), out[0].size());
}

}  // namespace brink::ops
