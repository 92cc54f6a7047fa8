// Constant folding on weights that are still encoded. Readers transpose, reshape and join weights, and some formats
// spell dequantisation out as a Cast and arithmetic.
#include "transform/weights/encoded_results.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/numbers.h"
#include "graph/evaluate.h"
#include "ops/core/elements.h"
#include "ops/elementwise/binary.h"
#include "ops/indexing/gather.h"
#include "ops/movement/concat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/transpose.h"
#include "transform/weights/narrow_weights.h"

namespace brink {
namespace {

using Results = std::vector<EncodedTensor>;

std::optional<EncodedTensor> in_bytes(const Graph& graph, ValueId value) {
  const auto weights = encoded_value(graph, value);
  return weights ? std::optional(weights->unpacked()) : std::nullopt;
}

/// Applies `change` to the scales, and to the zero points if there are any.
template <class Change>
void change_parameters(EncodedTensor& weights, const Change& change) {
  for (Tensor* parameters : {&weights.scales, &weights.zero_points}) {
    if (*parameters) *parameters = change(*parameters);
  }
}

Results transposed_weights(EncodedTensor weights, const Ints& permutation) {
  const auto transposed = [&](const Tensor& tensor) { return ops::transposed(tensor, permutation); };
  weights.stored = transposed(weights.stored);
  change_parameters(weights, transposed);
  if (weights.scales) weights.block = permuted(weights.block, permutation);
  return {weights};
}

/// The blocks of another shape, if its elements share their scales in blocks too.
std::optional<Ints> reshaped_block(const EncodedTensor& weights, const Ints& shape) {
  // Row-major order as nested counts, along each of which the scale either changes or does not. The outermost is last.
  struct Count {
    int64_t size;
    bool changes;
  };
  std::vector<Count> counts;
  for (size_t axis = weights.block.size(); axis-- > 0;) {
    if (weights.stored.shape()[axis] % weights.block[axis] != 0) return std::nullopt;
    for (const Count count : {Count{weights.block[axis], false}, Count{weights.scales.shape()[axis], true}}) {
      if (count.size == 1) continue;
      if (counts.empty() || counts.back().changes != count.changes) counts.push_back({1, count.changes});
      counts.back().size *= count.size;
    }
  }
  Ints block(shape.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (int64_t left = shape[axis]; left > 1;) {
      Count& count = counts.back();
      const int64_t taken = std::min(left, count.size);
      if (std::max(left, count.size) % taken != 0 || (count.changes && block[axis] > 1)) return std::nullopt;
      if (!count.changes) block[axis] *= taken;
      left /= taken;
      count.size /= taken;
      if (count.size == 1) counts.pop_back();
    }
  }
  return block;
}

Results reshaped_weights(EncodedTensor weights, const Ints& shape) {
  if (weights.scales) {
    const auto block = reshaped_block(weights, shape);
    if (!block) return {};
    Ints blocks = shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) blocks[axis] /= (*block)[axis];
    change_parameters(weights, [&](const Tensor& tensor) { return tensor.reshaped(blocks); });
    weights.block = *block;
  }
  weights.stored = weights.stored.reshaped(shape);
  return {weights};
}

/// For a node that picks elements of weights with no more than one scale.
Results picked_weights(const EncodedTensor& weights, const Graph& graph, const Node& node) {
  if (weights.scales.size() > 1) return {};
  std::vector<Tensor> inputs{weights.stored};
  for (const ValueId input : std::span(node.inputs).subspan(1)) {
    if (input && graph.constant(input) == nullptr) return {};
    inputs.push_back(input ? *graph.constant(input) : Tensor());
  }
  Results results;
  for (const Tensor& part : evaluate(node, inputs)) {
    EncodedTensor& result = results.emplace_back(weights);
    result.stored = part;
    change_parameters(result, [&](const Tensor& tensor) { return tensor.reshaped(Ints(part.rank(), 1)); });
    if (result.scales) result.block = part.shape();
  }
  return results;
}

/// Gives the weights zero points, and a scale for each position along the axes where `sizes` is not 1. Returns false if
/// they have blocks along such an axis, or if the scales would then be many.
bool refine_scales(EncodedTensor& weights, const Ints& sizes) {
  constexpr int64_t kLeastBlock = 16;
  if (!weights.scales) return false;
  Ints blocks = weights.scales.shape();
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) continue;
    if (blocks[axis] != 1 && weights.block[axis] != 1) return false;
    blocks[axis] = sizes[axis];
    weights.block[axis] = 1;
  }
  if (product(weights.block) < kLeastBlock) return false;
  if (!weights.zero_points) weights.zero_points = Tensor(ElementType::f32, blocks);
  change_parameters(weights, [&](const Tensor& tensor) { return ops::broadcast_to(tensor, blocks); });
  return true;
}

Results joined_weights(const Graph& graph, const Node& node) {
  const size_t rank = graph.shape(node.outputs[0]).rank();
  const size_t axis = node.op.as<ops::Concat>()->axis.in(rank);
  Results parts;
  for (const ValueId input : node.inputs) {
    auto part = in_bytes(graph, input);
    if (!part) return {};
    Ints sizes(rank, 1);
    sizes[axis] = part->stored.shape()[axis];
    if (part->scales && !refine_scales(*part, sizes)) return {};
    parts.push_back(*std::move(part));
    if (parts.back().stored.type() != parts[0].stored.type() || parts.back().block != parts[0].block) return {};
  }
  EncodedTensor whole = parts[0];
  for (const auto member : {&EncodedTensor::stored, &EncodedTensor::scales, &EncodedTensor::zero_points}) {
    std::vector<Tensor> tensors;
    for (const EncodedTensor& part : parts) tensors.push_back(part.*member);
    if (whole.*member) whole.*member = evaluate(node, tensors)[0];
  }
  return {whole};
}

/// Takes `operand` into one scale and zero point. Returns false unless the weights are then what the arithmetic gives,
/// to within its own rounding.
bool absorb_operand(ops::Binary::Function function, float operand, float& scale, float& zero_point) {
  if (function == ops::Binary::Function::mul) return std::exchange(scale, operand) == 1;
  const float shift = function == ops::Binary::Function::add ? operand : -operand;
  const float steps = std::nearbyint(shift / scale);
  zero_point -= steps;
  return steps * scale == shift && std::abs(zero_point) <= 1 << 16;
}

Results with_arithmetic(EncodedTensor weights, ops::Binary::Function function, const Tensor& operand) {
  const size_t rank = weights.stored.rank();
  if (operand.rank() > rank) return {};
  Ints sizes = operand.shape();
  sizes.insert(sizes.begin(), rank - operand.rank(), 1);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (sizes[axis] != 1 && sizes[axis] != weights.stored.shape()[axis]) return {};
  }
  if (!refine_scales(weights, sizes)) return {};
  change_parameters(weights, [](const Tensor& tensor) { return tensor.clone(); });
  const Tensor operands = ops::broadcast_to(operand, weights.scales.shape());
  for (int64_t i = 0; i < operands.size(); ++i) {
    if (!absorb_operand(function, operands.values<float>()[i], weights.scales.values<float>()[i],
                        weights.zero_points.values<float>()[i]))
      return {};
  }
  return are_ordinary_scales(weights.scales) ? Results{weights} : Results{};
}

}  // namespace

bool are_ordinary_scales(const Tensor& scales) {
  return std::ranges::all_of(scales.values<float>(), [](float scale) { return std::abs(scale) < 1e30F; });
}

std::vector<EncodedTensor> encoded_results(const Graph& graph, const Node& node) {
  const Op& op = node.op;
  if (op.is<ops::Concat>()) return joined_weights(graph, node);
  const auto weights = in_bytes(graph, node.inputs[0]);
  if (const auto* binary = op.as<ops::Binary>()) {
    using enum ops::Binary::Function;
    const bool is_affine = binary->function == mul || binary->function == add || (binary->function == sub && weights);
    if (!is_affine) return {};
    // The scales and zero points of a large matrix in blocks are many enough to be encoded themselves.
    const ValueId other = node.inputs[weights ? 1 : 0];
    const Tensor operand = is_encoded(graph, other) ? encoded_value(graph, other)->decoded() : *graph.constant(other);
    return with_arithmetic(weights ? *weights : *in_bytes(graph, node.inputs[1]), binary->function, operand);
  }
  if (!weights || node.outputs.empty() || !graph.shape(node.outputs[0]).is_static()) return {};
  if (const auto* transpose = op.as<ops::Transpose>()) return transposed_weights(*weights, transpose->permutation);
  if (op.is<ops::Identity>() || op.only_reshapes())
    return reshaped_weights(*weights, graph.shape(node.outputs[0]).sizes());
  return op.is<ops::Slice>() || op.is<ops::Split>() || op.is<ops::Gather>() ? picked_weights(*weights, graph, node)
                                                                            : Results{};
}

}  // namespace brink
