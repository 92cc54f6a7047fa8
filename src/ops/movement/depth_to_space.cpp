#include "ops/movement/depth_to_space.h"

#include "base/errors.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {
namespace {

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

std::string blocks_text(int64_t block, BlockOrder order) {
  return AttributeText().add("block", block).choice("order", order, {"blocks_first", "depth_first"}).text();
}

}  // namespace

Shapes DepthToSpace::shapes(const Inputs& in) const {
  check_blocks(in, block);
  const Shape& x = in.shape(0);
  return {Shape{x[0], divided_exactly(x[1], checked_multiply(block, block), x), x[2] * block, x[3] * block}};
}

std::optional<size_t> DepthToSpace::carried_axis(const Inputs&, size_t, size_t axis) const {
  return axis_if(axis == 0 || block == 1, axis);
}

std::string DepthToSpace::attributes() const { return blocks_text(block, order); }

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

std::string SpaceToDepth::attributes() const { return blocks_text(block, order); }

void SpaceToDepth::evaluate(const Inputs& in, Outputs& out) const {
  const Tensor split = in[0].reshaped(split_into_blocks(in[0].shape(), block));
  out.set(0, transposed(split, inverse_permutation(depth_to_space_order(order))).reshaped(out.shape(0)));
}

}  // namespace brink::ops
