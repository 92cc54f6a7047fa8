// A mask is found by evaluating it, so its spelling does not matter. At a short length it is evaluated whole. At a long
// one that would take too much, and only the row of one query is: each node that treats rows alike gets that row of its
// inputs.
#include "transform/stream/masks.h"

#include <algorithm>
#include <utility>

#include "base/numbers.h"
#include "ops/core/elements.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/unary.h"
#include "ops/elementwise/where.h"
#include "ops/movement/expand.h"
#include "ops/movement/reshape.h"
#include "ops/movement/transpose.h"

namespace brink::stream {
namespace {

constexpr int kDeepestAttention = 200;
constexpr int64_t kShortFrames = 7;
constexpr size_t kMostKeptBytes = size_t{1} << 28;
/// Of a tensor that is evaluated whole for the sake of one row.
constexpr int64_t kMostElementsForRow = int64_t{1} << 22;

Tensor result_for(const Node& node, ValueId value, const std::vector<Tensor>& inputs) {
  return evaluate(node, inputs).at(static_cast<size_t>(std::ranges::find(node.outputs, value) - node.outputs.begin()));
}

/// Whether what positions add to the inputs goes through the node, whatever the data adds to them.
bool passes_offsets(Walk& walk, const Node& node) {
  using Function = ops::Binary::Function;
  if (const auto* binary = node.op.as<ops::Binary>()) {
    const Function function = binary->function;
    if (function == Function::mul) return walk.is_known(node.inputs[0]) || walk.is_known(node.inputs[1]);
    if (function == Function::div) return walk.is_known(node.inputs[1]);
    return function == Function::add || function == Function::sub || function == Function::min ||
           function == Function::max;
  }
  if (const auto* unary = node.op.as<ops::Unary>()) return unary->function == ops::Unary::Function::clip;
  return node.op.is<ops::Where>() || node.op.is<ops::Cast>() || node.op.is<ops::Transpose>() || takes_sizes(node.op);
}

}  // namespace

bool takes_sizes(const Op& op) { return op.is<ops::Expand>() || ops::only_reshapes(op); }

Descent::Descent(int& depth) : depth_(&depth) {
  if (depth == kDeepestAttention) throw Blocked{"starts too long a chain of nodes on the pairs of frames in"};
  ++depth;
}

Matrices::Matrices(const Ints& shape, PairAxes axes) {
  const Ints strides = row_major_strides(shape);
  Ints others = shape;
  const auto take = [&](std::optional<size_t> axis, int64_t& count, int64_t& stride) {
    if (!axis) return;
    count = std::exchange(others[*axis], 1);
    stride = count == 1 ? 0 : strides[*axis];
  };
  take(axes.query, rows, row_stride);
  take(axes.key, columns, column_stride);
  Ints index(shape.size());
  for (bool has_more = product(shape) > 0; has_more; has_more = brink::advance(index, others)) {
    starts.push_back(ops::offset_of(index, strides));
  }
}

std::vector<PairAxes> axes_of_inputs(const Node& node, const Inputs& in, PairAxes axes) {
  std::vector<PairAxes> all(in.size());
  for (size_t input = 0; input < in.size(); ++input) {
    for (size_t axis = 0; in.has(input) && axis < in.rank(input); ++axis) {
      const auto carried = in.shape(input)[axis] == 1 ? std::nullopt : node.op.carried_axis(in, input, axis);
      if (carried && carried == axes.query) all[input].query = axis;
      if (carried && carried == axes.key) all[input].key = axis;
    }
  }
  return all;
}

bool works_on_parts(const Node& node, std::span<const PairAxes> inputs, PairAxes axes) {
  const auto is_carried = [&](std::optional<size_t> PairAxes::* axis) {
    return !(axes.*axis) || std::ranges::any_of(inputs, [&](const PairAxes& own) { return (own.*axis).has_value(); });
  };
  return node.op.is<ops::Expand>() || (is_carried(&PairAxes::query) && is_carried(&PairAxes::key));
}

Ints sizes_of_part(Ints whole, PairAxes axes, const Shape& input, PairAxes input_axes) {
  for (const auto axis : {&PairAxes::query, &PairAxes::key}) {
    if (axes.*axis) whole[*(axes.*axis)] = input_axes.*axis ? input[*(input_axes.*axis)].known().value_or(-1) : 1;
  }
  return whole;
}

int64_t short_length(const Walk& walk, const Length& length) { return walk.input_length_for(length, kShortFrames); }

Tensor Sampler::whole(ValueId value) {
  if (const Tensor* constant = walk_->source().constant(value)) return *constant;
  Masks& masks = *walk_->masks();
  if (const auto kept = masks.tensors.find({value, length_}); kept != masks.tensors.end()) return kept->second;
  if (row_ && product(sizes_of(value)) > kMostElementsForRow) throw Blocked{"has too large a mask for"};
  Tensor tensor = walk_->tensor_at(value, input_, length_);
  masks.tensor_bytes += tensor.size_bytes();
  if (masks.tensor_bytes > kMostKeptBytes) {
    masks.tensors.clear();
    masks.tensor_bytes = tensor.size_bytes();
  }
  return masks.tensors[{value, length_}] = tensor;
}

Tensor Sampler::row_of(ValueId value, size_t axis) {
  if (const auto kept = rows_.find({value, axis}); kept != rows_.end()) return kept->second;
  const Descent descent(depth_);
  const Node* node = walk_->source().constant(value) == nullptr ? walk_->source().producer(value) : nullptr;
  const auto from = node != nullptr ? axes_of_inputs(*node, walk_->facts_at(*node, input_, length_).inputs(), {axis})
                                    : std::vector<PairAxes>{};
  if (node == nullptr || !works_on_parts(*node, from, {axis})) {
    const Tensor all = whole(value);
    return rows_[{value, axis}] = ops::take_along(all, axis, {ops::checked_index(*row_, all.shape()[axis])});
  }
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < from.size(); ++i)
    inputs.push_back(node->inputs[i] ? known(node->inputs[i], from[i]) : Tensor());
  if (!takes_sizes(node->op)) return rows_[{value, axis}] = result_for(*node, value, inputs);
  const Ints sizes = sizes_of_part(sizes_of(value), {axis}, inputs[0].shape(), from[0]);
  if (product(sizes) > kMostElementsForRow) throw Blocked{"has too large a mask for"};
  return rows_[{value, axis}] =
             node->op.is<ops::Expand>() ? ops::broadcast_to(inputs[0], sizes) : inputs[0].reshaped(sizes);
}

Tensor Sampler::known(ValueId value, PairAxes axes) {
  return row_ && axes.query ? row_of(value, *axes.query) : whole(value);
}

Tensor Sampler::offsets(ValueId value, PairAxes axes) {
  if (walk_->is_known(value)) return known(value, axes);
  if (const auto kept = offsets_.find({value, axes}); kept != offsets_.end()) return kept->second;
  const Descent descent(depth_);
  const Node* node = walk_->has_pairs(value) ? walk_->source().producer(value) : nullptr;
  const ElementType type = walk_->source().element(value);
  const bool passes = node != nullptr && is_float(type) && passes_offsets(*walk_, *node);
  return offsets_[{value, axes}] =
             passes ? offsets_of_result(*node, value, axes) : Tensor(type, Ints(sizes_of(value).size(), 1));
}

Tensor Sampler::offsets_of_result(const Node& node, ValueId value, PairAxes axes) {
  const InputFacts facts = walk_->facts_at(node, input_, length_);
  const std::vector<PairAxes> from = axes_of_inputs(node, facts.inputs(), axes);
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < from.size(); ++i)
    inputs.push_back(node.inputs[i] ? offsets(node.inputs[i], from[i]) : Tensor());
  if (node.op.is<ops::Where>() && !walk_->is_known(node.inputs[0])) {
    // The data may choose either.
    return Op(ops::Binary{ops::Binary::Function::max}).evaluate(std::span(inputs).subspan(1))[0];
  }
  if (!takes_sizes(node.op)) return result_for(node, value, inputs);

  const Tensor& x = inputs[0];
  const Ints sizes = sizes_of(value);
  if (node.op.is<ops::Expand>()) {
    Ints longer = x.shape();
    longer.insert(longer.begin(), sizes.size() - x.rank(), 1);
    return x.reshaped(longer);
  }
  if (Matrices(x.shape(), from[0]).starts.size() == 1) {
    return x.reshaped(sizes_of_part(Ints(sizes.size(), 1), axes, x.shape(), from[0]));
  }
  const Ints before = sizes_of_part(facts.inputs().shape(0).sizes(), from[0], x.shape(), from[0]);
  return ops::broadcast_to(x, before).reshaped(sizes_of_part(sizes, axes, before, from[0]));
}

}  // namespace brink::stream
