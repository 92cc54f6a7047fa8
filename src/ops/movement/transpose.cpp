// The operators that are strided views of their input: those of transpose.h, expand.h and depth_to_space.h.
#include "ops/movement/transpose.h"

#include "base/errors.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/expand.h"

namespace brink::ops {
namespace {

/// A list of sizes or counts, none of which may be negative.
std::optional<Dims> listed_sizes(const Inputs& in, size_t input) {
  auto sizes = integer_elements(in, input);
  if (!sizes) return std::nullopt;
  if (!in.dims(input)) return Shape::unknown(sizes->size()).dims();
  for (const Dim& size : *sizes) {
    if (size.known().value_or(0) < 0) throw InvalidModel("{} holds a negative size", *sizes);
  }
  return sizes;
}

Dim divided_exactly(const Dim& size, int64_t divisor, const Shape& x) {
  if (size.known().value_or(0) % divisor != 0) {
    throw InvalidModel("the size {} in the shape {} is not a multiple of {}", size, x, divisor);
  }
  return floor_div(size, Dim(divisor));
}

void check_blocks(const Inputs& in, int64_t block) {
  require_rank(in, 0, 4);
  if (block < 1) throw InvalidModel("the block size is {}", block);
}

/// Takes [N, channels split in three, H, W] to [N, C, H, block, W, block].
Ints depth_to_space_order(BlockOrder order) {
  return order == BlockOrder::blocks_first ? Ints{0, 3, 4, 1, 5, 2} : Ints{0, 1, 4, 2, 5, 3};
}

Ints split_into_blocks(const Ints& space, int64_t block) {
  return {space[0], space[1], space[2] / block, block, space[3] / block, block};
}

}  // namespace

Shapes Transpose::shapes(const Inputs& in) const {
  if (!is_permutation(permutation)) throw InvalidModel("{} is not a permutation of axes", permutation);
  require_rank(in, 0, permutation.size());
  if (!in.shape(0).is_ranked()) return {Shape::unknown(permutation.size())};
  return {permuted(in.shape(0).dims(), permutation)};
}

std::optional<Dims> Transpose::symbolic_value(const Inputs& in) const { return moved_elements(*this, in); }

std::optional<size_t> Transpose::carried_axis(const Inputs&, size_t, size_t axis) const {
  return inverse_permutation(permutation).at(axis);
}

void Transpose::evaluate(const Inputs& in, Outputs& out) const {
  Ints moved = permutation;
  erase_if(moved, [&](int64_t axis) { return in[0].shape()[axis] == 1; });
  const bool keeps_order = std::is_sorted(moved.begin(), moved.end());
  out.set(0, keeps_order ? in[0].reshaped(out.shape(0)) : transposed(in[0], permutation));
}

Shapes Expand::shapes(const Inputs& in) const {
  const auto sizes = listed_sizes(in, 1);
  return {sizes ? broadcast(in.shape(0), *sizes) : Shape::unranked()};
}

std::optional<Dims> Expand::symbolic_value(const Inputs& in) const { return moved_elements(*this, in); }

std::optional<size_t> Expand::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  const Shape y = shapes(in)[0];
  if (input != 0 || !y.is_ranked()) return std::nullopt;
  return aligned_axis(in, 0, axis, y.rank());
}

void Expand::evaluate(const Inputs& in, Outputs& out) const { out.set(0, broadcast_to(in[0], out.shape(0))); }

Shapes Tile::shapes(const Inputs& in) const {
  auto dims = listed_sizes(in, 1);
  if (!dims) return {Shape::unknown(in.rank(0))};
  if (dims->size() != in.rank(0)) throw InvalidModel("the shape {} cannot be repeated {} times", in.shape(0), *dims);
  for (size_t axis = 0; axis < dims->size(); ++axis) (*dims)[axis] = (*dims)[axis] * in.shape(0)[axis];
  return {*dims};
}

std::optional<Dims> Tile::symbolic_value(const Inputs& in) const { return moved_elements(*this, in); }

std::optional<size_t> Tile::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  const auto repeats = in.dims(1);
  return axis_if(input == 0 && repeats && repeats->at(axis) == 1, axis);
}

void Tile::evaluate(const Inputs& in, Outputs& out) const {
  const Ints repeats = to_integers(in[1]);
  const Ints dense = row_major_strides(in[0].shape());
  Ints shape;
  Ints strides;
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    shape.insert(shape.end(), {repeats[axis], in[0].shape()[axis]});
    strides.insert(strides.end(), {0, dense[axis]});
  }
  ElementReader(in[0], shape, strides).copy(out[0].data(), out[0].size());
}

Shapes DepthToSpace::shapes(const Inputs& in) const {
  check_blocks(in, block);
  const Shape& x = in.shape(0);
  return {Shape{x[0], divided_exactly(x[1], checked_multiply(block, block), x), x[2] * block, x[3] * block}};
}

std::optional<size_t> DepthToSpace::carried_axis(const Inputs&, size_t, size_t axis) const {
  return axis_if(axis == 0 || block == 1, axis);
}

void DepthToSpace::evaluate(const Inputs& in, Outputs& out) const {
  const Ints permutation = depth_to_space_order(order);
  const Ints split = permuted(split_into_blocks(out.shape(0), block), inverse_permutation(permutation));
  out.set(0, transposed(in[0].reshaped(split), permutation).reshaped(out.shape(0)));
}

Shapes SpaceToDepth::shapes(const Inputs& in) const {
  check_blocks(in, block);
  const Shape& x = in.shape(0);
  return {Shape{x[0], x[1] * block * block, divided_exactly(x[2], block, x), divided_exactly(x[3], block, x)}};
}

std::optional<size_t> SpaceToDepth::carried_axis(const Inputs&, size_t, size_t axis) const {
  return axis_if(axis == 0 || block == 1, axis);
}

void SpaceToDepth::evaluate(const Inputs& in, Outputs& out) const {
  const Tensor split = in[0].reshaped(split_into_blocks(in[0].shape(), block));
  out.set(0, transposed(split, inverse_permutation(depth_to_space_order(order))).reshaped(out.shape(0)));
}

}  // namespace brink::ops
