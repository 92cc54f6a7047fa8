#include "transform/attention/patterns.h"

#include <algorithm>

#include "base/numbers.h"
#include "ops/movement/reshape.h"

namespace brink::attention {

void cover(Patch& patch, Covered nodes) {
  std::ranges::sort(nodes, std::greater(), [](const Node* node) { return node->outputs[0]; });
  for (const Node* node : nodes) patch.absorb(*node);
}

bool runs_as_f32(ElementType type) {
  return type == ElementType::f32 || type == ElementType::f16 || type == ElementType::bf16;
}

bool has_rank_from(const Patch& patch, ValueId value, size_t least) {
  return patch.shape(value).is_ranked() && patch.rank(value) >= least;
}

const Dim& size_from_end(const Patch& patch, ValueId value, size_t axis) {
  return patch.shape(value)[patch.rank(value) - axis];
}

std::optional<double> uniform_value(const Patch& patch, ValueId value) {
  const Tensor* constant = patch.constant_value(value);
  if (constant == nullptr || constant->size() == 0) return std::nullopt;
  const std::byte* bytes = constant->data();
  const bool repeats = std::equal(bytes + size_of(constant->type()), bytes + constant->size_bytes(), bytes);
  return repeats ? std::optional(real_at(*constant, 0)) : std::nullopt;
}

const Node* reshaping_to(const Patch& patch, ValueId value, const Dims& sizes) {
  const Node* node = patch.graph().producer(value);
  const Shape& shape = patch.shape(value);
  if (node == nullptr || !node->op.only_reshapes() || !shape.is_ranked() || shape.rank() != sizes.size())
    return nullptr;
  const auto listed = node->op.is<ops::Reshape>() ? patch.fact(node->inputs[1]).dims() : std::nullopt;
  size_t unproven = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    unproven += shape[axis] == sizes[axis] || (listed && (*listed)[axis] == sizes[axis] && sizes[axis] != 0) ? 0 : 1;
  // The number of elements settles one.
  return unproven <= 1 && compatible(shape, sizes) ? node : nullptr;
}

ValueId emit_again(Patch& patch, const Node& node, ValueIds inputs) {
  if (inputs == node.inputs) return node.outputs[0];
  Origins origins = patch.origins();
  patch.set_origins(node.origins);
  const ValueId result = patch.emit(node.op, std::move(inputs));
  patch.set_origins(std::move(origins));
  return result;
}

}  // namespace brink::attention
