// Rules about axes of size 1. TensorFlow runs each 1-D convolution in 2-D, between an Unsqueeze and a Squeeze.
#include <algorithm>

#include "graph/operators/build.h"
#include "ops/layers/conv.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/transpose.h"
#include "transform/simplify/matching.h"
#include "transform/simplify/rules.h"

namespace brink::simplification {
namespace {

/// The axes whose size is not 1.
Ints long_axes(const Shape& shape) {
  Ints axes = first_integers(shape.rank());
  erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  return axes;
}

/// Whether `node` only drops or inserts axes of size 1, and goes to a lower rank or a higher one as asked.
bool changes_unit_axes(const Graph& graph, const Node& node, bool to_lower_rank) {
  if (!ops::only_reshapes(node.op)) return false;
  const Shape& from = graph.shape(node.inputs[0]);
  const Shape& to = graph.shape(node.outputs[0]);
  if (!from.is_ranked() || !to.is_ranked() || from.rank() == to.rank()) return false;
  return (to.rank() < from.rank()) == to_lower_rank &&
         permuted(from.dims(), long_axes(from)) == permuted(to.dims(), long_axes(to));
}

/// x as `target`, which differs from its shape only in axes of size 1.
ValueId with_unit_axes_of(Builder& b, ValueId x, const Shape& target) {
  const Shape& from = b.shape(x);
  Ints dropped;
  Ints inserted;
  for (size_t i = 0, j = 0; i < from.rank() || j < target.rank();) {
    const bool unit_from = i < from.rank() && from[i] == 1;
    const bool unit_to = j < target.rank() && target[j] == 1;
    if (unit_from && !unit_to) {
      dropped.push_back(static_cast<int64_t>(i++));
    } else if (unit_to && !unit_from) {
      inserted.push_back(static_cast<int64_t>(j++));
    } else {
      ++i;
      ++j;
    }
  }
  return ops::unsqueeze(b, ops::squeeze(b, x, dropped), inserted);
}

/// The permutation that moves the long axes of `other` as `permutation` moves those of `shape`, and no axis of size 1.
Ints alike_permutation(const Shape& shape, const Ints& permutation, const Shape& other) {
  const Ints own = long_axes(shape);
  const Ints places = long_axes(other);
  Ints result = first_integers(other.rank());
  auto place = places.begin();
  for (const int64_t axis : permutation) {
    if (shape[axis] != 1) result[*place++] = places[std::find(own.begin(), own.end(), axis) - own.begin()];
  }
  return result;
}

/// Transpose(Unsqueeze(x)) to Unsqueeze(Transpose(x)).
ValueIds hoist_over_unit_axes(Patch& patch, const ops::Transpose& transpose) {
  const Node* earlier = patch.graph().producer(patch.input(0));
  if (earlier == nullptr || !changes_unit_axes(patch.graph(), *earlier, false)) return {};
  const ValueId x = earlier->inputs[0];
  if (patch.uses(patch.input(0)) == 1) patch.absorb(*earlier);
  const Ints permutation = alike_permutation(patch.shape(patch.input(0)), transpose.permutation, patch.shape(x));
  return {with_unit_axes_of(patch, ops::transpose(patch, x, permutation), patch.shape(patch.output()))};
}

/// Squeeze(Transpose(x)) to Transpose(Squeeze(x)).
ValueIds sink_below_unit_axes(Patch& patch) {
  const auto transpose = patch.sole_producer<ops::Transpose>(patch.input(0));
  if (!transpose || !changes_unit_axes(patch.graph(), patch.node(), true)) return {};
  const ValueId x = transpose.input(0);
  if (!patch.shape(x).is_ranked()) return {};
  const Shape& result = patch.shape(patch.output());
  const Ints permutation = alike_permutation(patch.shape(x), transpose.op->permutation, result);
  const Shape squeezed = permuted(result.dims(), inverse_permutation(permutation));
  patch.absorb(*transpose.node);
  return {ops::transpose(patch, with_unit_axes_of(patch, x, squeezed), permutation)};
}

/// The node that computes `value` for one reader alone by changing its unit axes; null if there is none.
const Node* sole_unit_reshape(const Patch& patch, ValueId value, bool to_lower_rank) {
  const Node* node = patch.uses(value) == 1 ? patch.graph().producer(value) : nullptr;
  return node != nullptr && changes_unit_axes(patch.graph(), *node, to_lower_rank) ? node : nullptr;
}

/// One item for each axis of `from`, as one for each axis of `to`, which has the same long axes.
template <class T>
std::vector<T> realigned(std::span<const T> items, const Shape& from, const Shape& to, const T& for_unit_axes) {
  const Ints sources = long_axes(from);
  const Ints targets = long_axes(to);
  std::vector<T> result(to.rank(), for_unit_axes);
  for (size_t i = 0; i < sources.size(); ++i) result[targets[i]] = items[sources[i]];
  return result;
}

}  // namespace

ValueIds reduce_transpose_rank(Patch& patch) {
  const auto transpose = current<ops::Transpose>(patch);
  return transpose ? hoist_over_unit_axes(patch, *transpose.op) : sink_below_unit_axes(patch);
}

ValueIds transpose_to_reshape(Patch& patch) {
  const auto transpose = current<ops::Transpose>(patch);
  const ValueId x = patch.input(0);
  if (!transpose || !patch.shape(x).is_ranked() || !moves_no_element(patch.shape(x), transpose.op->permutation))
    return {};
  return {with_unit_axes_of(patch, x, patch.shape(patch.output()))};
}

ValueIds sink_squeeze_after_conv(Patch& patch) {
  const auto binary = with_constant(patch.graph(), current<ops::Binary>(patch));
  if (!binary && !current<ops::Unary>(patch)) return {};
  const size_t data = binary && binary->constant_first ? 1 : 0;
  const Node* squeeze = sole_unit_reshape(patch, patch.input(data), true);
  if (squeeze == nullptr) return {};
  const ValueId x = squeeze->inputs[0];
  // What has sunk already lies between the two.
  const Node* source = patch.graph().producer(x);
  for (int steps = 0; source != nullptr && steps < 4; ++steps) {
    const auto earlier = with_constant(patch.graph(), {source, source->op.as<ops::Binary>()});
    if (!earlier && !source->op.is<ops::Unary>()) break;
    source = patch.graph().producer(earlier ? earlier->x : source->inputs[0]);
  }
  if (source == nullptr || (!source->op.is<ops::Conv>() && !source->op.is<ops::ConvTranspose>())) return {};

  ValueIds inputs = patch.node().inputs;
  inputs[data] = x;
  if (binary) {
    const Shape& narrow = patch.shape(binary->x);
    Ints sizes = binary->constant.shape();
    sizes.insert(sizes.begin(), narrow.rank() - sizes.size(), 1);
    inputs[1 - data] = patch.constant(binary->constant.reshaped(realigned<int64_t>(sizes, narrow, patch.shape(x), 1)));
  }
  ValueIds squeeze_inputs = squeeze->inputs;
  squeeze_inputs[0] = patch.emit(patch.node().op, std::move(inputs));
  patch.set_origins(squeeze->origins);
  return {patch.emit(squeeze->op, std::move(squeeze_inputs))};
}

ValueIds hoist_unsqueeze_before_conv(Patch& patch) {
  const Node* unsqueeze = current<ops::Conv>(patch) ? sole_unit_reshape(patch, patch.input(0), false) : nullptr;
  const auto pad = unsqueeze != nullptr ? patch.sole_producer<ops::Pad>(unsqueeze->inputs[0]) : Match<ops::Pad>{};
  const auto pads = pad ? patch.graph().facts(pad.node->inputs).integers(1) : std::nullopt;
  if (!pads || std::any_of(pads->begin(), pads->end(), [](int64_t amount) { return amount < 0; })) return {};
  const Shape& narrow = patch.shape(unsqueeze->inputs[0]);
  const Shape& wide = patch.shape(patch.input(0));
  const Shape& unpadded = patch.shape(pad.input(0));
  if (long_axes(unpadded) != long_axes(narrow)) return {};

  Ints moved = realigned<int64_t>(*pads, narrow, wide, 0);
  for (const int64_t after : realigned<int64_t>(std::span(*pads).subspan(narrow.rank()), narrow, wide, 0)) {
    moved.push_back(after);
  }
  ValueIds inputs = patch.node().inputs;
  patch.set_origins(unsqueeze->origins);
  const ValueId x = with_unit_axes_of(patch, pad.input(0), Dims(realigned<Dim>(unpadded.dims(), narrow, wide, 1)));
  patch.set_origins(pad.node->origins);
  inputs[0] = patch.emit(*pad.op, {x, ops::integers(patch, moved), pad.input(2)});
  patch.set_origins(patch.node().origins);
  return {patch.emit(patch.node().op, std::move(inputs))};
}

}  // namespace brink::simplification
