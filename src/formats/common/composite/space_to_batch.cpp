// Each of the two operators alone is padding, reshapes and a transpose. space_to_batch() also remembers what it was
// given. batch_to_space() searches back for such a tensor, has an Unbatcher check that each node on the way gives the
// same without the batching, and then replays those nodes on the original tensor, with the block as the convolutions'
// dilation.
#include "formats/common/composite/space_to_batch.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/composite/size_lists.h"
#include "graph/operators/build.h"
#include "ops/elementwise/cast.h"
#include "ops/layers/conv.h"
#include "ops/layers/normalization.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/quantized.h"

namespace brink::formats {
namespace {

constexpr int kMostSearchedNodes = 256;
constexpr int64_t kNoAxis = -1;

/// For each axis of a tensor, the axis of the original tensor that it is, if that is the batch or has a block.
using Roles = Ints;

Roles first_roles(size_t rank, const Ints& block) {
  if (block.empty() || block.size() >= rank || *std::min_element(block.begin(), block.end()) < 1) {
    throw InvalidModel("the block shape {} does not fit a tensor of rank {}", block, rank);
  }
  Roles roles = first_integers(block.size() + 1);
  roles.resize(rank, kNoAxis);
  return roles;
}

/// The margins as Pad takes them.
ValueId pads_for(Builder& b, ValueId margins, const Roles& roles) {
  ValueIds pads;
  for (const int64_t side : {0, 1}) {
    for (const int64_t role : roles) {
      pads.push_back(role > 0 ? list_element(b, margins, 2 * (role - 1) + side) : ops::integers(b, {0}));
    }
  }
  return joined_lists(b, pads);
}

/// The sizes of the axes after the blocked ones.
ValueId trailing_sizes(Builder& b, ValueId x, const Ints& block) {
  return ops::slice(b, ops::shape_of(b, x), 0, std::ssize(block) + 1, std::numeric_limits<int64_t>::max());
}

/// From [batch, size 1, block 1, size 2, block 2, ..., rest] to [blocks..., batch, sizes..., rest].
Ints blocks_first_order(size_t rank, int64_t blocks) {
  Ints order;
  for (int64_t i = 0; i < blocks; ++i) order.push_back(2 + 2 * i);
  order.push_back(0);
  for (int64_t i = 0; i < blocks; ++i) order.push_back(1 + 2 * i);
  for (int64_t axis = blocks + 1; axis < static_cast<int64_t>(rank); ++axis) order.push_back(axis + blocks);
  return order;
}

/// One node between the two operators, as it is to be run on the original tensor.
struct Step {
  Op op;
  const Node* node;
  size_t data_input;
  Roles roles_before;
  /// Of the Squeeze or Unsqueeze that stands in for a Reshape, whose sizes hold only for the batched form.
  Ints axes = {};
};

/// Plans the steps, and follows the axes through them. Each member returns false if the result would change.
class Unbatcher {
 public:
  Unbatcher(const Graph& graph, const Ints& block, Roles roles)
      : graph_(graph), block_(block), roles_(std::move(roles)) {}

  bool follow(const Node& node, size_t data_input) {
    const Shape& input = graph_.shape(node.inputs[data_input]);
    if (!graph_.shape(node.outputs[0]).is_ranked() || (input.is_ranked() && input.rank() != roles_.size()))
      return false;
    Step& step = steps_.emplace_back(Step{node.op, &node, data_input, roles_});
    const Op& op = ops::unwrapped(node.op);
    if (op.is<ops::Binary>()) return broadcasts_evenly(node, data_input);
    if (data_input != 0) return false;
    if (const auto* transpose = node.op.as<ops::Transpose>()) {
      if (transpose->permutation.size() != roles_.size()) return false;
      roles_ = permuted(roles_, transpose->permutation);
      return true;
    }
    if (op.is<ops::Conv>()) return dilate(step);
    if (node.op.is<ops::BatchNorm>()) return roles_.size() > 1 && block_at(1) == 1;
    if (ops::only_reshapes(node.op)) return input.is_ranked() && moves_one_unit_axis(step);
    return op.is<ops::Unary>() || node.op.is<ops::Cast>();
  }

  const std::vector<Step>& steps() const { return steps_; }
  const Roles& roles() const { return roles_; }

 private:
  /// 0 for the batch axis.
  int64_t block_at(size_t axis) const {
    const int64_t role = roles_[axis];
    return role == kNoAxis ? 1 : role == 0 ? 0 : block_[role - 1];
  }

  bool broadcasts_evenly(const Node& node, size_t data_input) const {
    const Shape& other = graph_.shape(node.inputs[1 - data_input]);
    if (other.rank() > roles_.size()) return false;
    for (size_t axis = 0; axis < other.rank(); ++axis) {
      if (block_at(axis + roles_.size() - other.rank()) != 1 && other[axis] != 1) return false;
    }
    return true;
  }

  bool dilate(Step& step) const {
    ops::Conv conv = *ops::unwrapped(step.op).as<ops::Conv>();
    ops::Window& window = conv.window;
    if (roles_[0] != 0 || block_at(1) != 1) return false;
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      if (roles_[axis + 2] == kNoAxis || window.is_pointwise(axis)) continue;
      if (window.padding != ops::Window::Padding::given || window.pads_before[axis] != 0 ||
          window.pads_after[axis] != 0 || window.strides[axis] != 1) {
        return false;
      }
      window.dilations[axis] = checked_multiply(window.dilations[axis], block_at(axis + 2));
    }
    step.op = ops::rewrapped(step.op, conv);
    return true;
  }

  /// As around the two-dimensional convolution that stands for a one-dimensional one.
  bool moves_one_unit_axis(Step& step) {
    const Dims& before = graph_.shape(step.node->inputs[0]).dims();
    const Dims& after = graph_.shape(step.node->outputs[0]).dims();
    const bool adds = after.size() > before.size();
    for (int64_t axis = 1; axis < std::ssize(adds ? after : before); ++axis) {
      Dims dims = adds ? after : before;
      if (dims[axis] != 1 || (!adds && roles_[axis] != kNoAxis)) continue;
      dims.erase(dims.begin() + axis);
      if (dims != (adds ? before : after)) continue;
      // Beside another axis of size 1, the sizes do not tell which of the two is new.
      if (adds && axis < std::ssize(before) && before[axis] == 1 && roles_[axis] != kNoAxis) return false;
      step.axes = {axis};
      step.op = adds ? Op(ops::Unsqueeze{}) : Op(ops::Squeeze{});
      if (adds) roles_.insert(roles_.begin() + axis, kNoAxis);
      if (!adds) roles_.erase(roles_.begin() + axis);
      return true;
    }
    return false;
  }

  const Graph& graph_;
  const Ints& block_;
  Roles roles_;
  std::vector<Step> steps_;
};

/// Makes `pads` the convolution's own, if it can take them.
bool absorb_pads(Op& op, const Tensor* pads) {
  const auto* conv = ops::unwrapped(op).as<ops::Conv>();
  if (conv == nullptr || pads == nullptr || conv->window.padding != ops::Window::Padding::given) return false;
  const Ints amounts = to_integers(*pads);
  const size_t rank = amounts.size() / 2;
  if (*std::min_element(amounts.begin(), amounts.end()) < 0 || amounts[1] != 0 || amounts[rank + 1] != 0) return false;
  ops::Conv padded = *conv;
  for (size_t axis = 2; axis < rank; ++axis) {
    padded.window.pads_before[axis - 2] += amounts[axis];
    padded.window.pads_after[axis - 2] += amounts[rank + axis];
  }
  op = ops::rewrapped(op, padded);
  return true;
}

/// No step pads, so what would be cropped at the end need not be padded at the start: `margins` is the difference.
ValueId replay(Builder& b, ValueId x, const std::vector<Step>& steps, ValueId margins, ValueId fill,
               const Origins& outer_origins) {
  for (Step step : steps) {
    Builder emitter(b.graph(), step.node->origins);
    if (margins && !step.op.is<ops::Transpose>() && step.axes.empty()) {
      Origins origins = step.node->origins;
      origins.insert(origins.end(), outer_origins.begin(), outer_origins.end());
      emitter.set_origins(std::move(origins));
      const ValueId pads = pads_for(emitter, std::exchange(margins, {}), step.roles_before);
      if (!absorb_pads(step.op, b.constant_value(pads))) x = emitter.emit(ops::Pad{}, {x, pads, fill});
    }
    ValueIds inputs = step.axes.empty() ? step.node->inputs : ValueIds{x, ops::integers(b, step.axes)};
    inputs[step.data_input] = x;
    x = emitter.emit(step.op, std::move(inputs));
  }
  return x;
}

}  // namespace

ValueId BlockTranslator::space_to_batch(Builder& b, ValueId x, const Ints& block, ValueId margins, ValueId fill) {
  margins = as_list(b, margins);
  // Where the rank is not known, the axes after the blocked ones travel as one.
  ValueId ranked = x;
  if (!b.shape(x).is_ranked()) {
    const ValueId leading = ops::gather(b, ops::shape_of(b, x), ops::integers(b, first_integers(block.size() + 1)));
    ranked = ops::reshape(b, x, joined_lists(b, {leading, ops::integers(b, {-1})}));
  }
  const size_t rank = b.rank(ranked);
  const ValueId padded = b.emit(ops::Pad{}, {ranked, pads_for(b, margins, first_roles(rank, block)), fill});

  const ValueId batch = ops::size_of_axis(b, x, 0);
  ValueIds divided{batch};
  ValueIds merged{ops::mul(b, batch, ops::integers(b, {product(block)}))};
  for (int64_t i = 0; i < std::ssize(block); ++i) {
    const ValueId size = ops::integers(b, {block[i]});
    merged.push_back(ops::div(b, ops::size_of_axis(b, padded, i + 1), size));
    divided.insert(divided.end(), {merged.back(), size});
  }
  merged.push_back(trailing_sizes(b, x, block));
  divided.push_back(trailing_sizes(b, ranked, block));

  ValueId y = ops::reshape(b, padded, joined_lists(b, divided));
  y = ops::reshape(b, ops::transpose(b, y, blocks_first_order(rank, std::ssize(block))), joined_lists(b, merged));
  batched_[y] = {x, block, margins, fill, b.origins()};
  return y;
}

const BlockTranslator::Batched* BlockTranslator::find_path(const Graph& graph, ValueId value, int& budget,
                                                           std::vector<std::pair<const Node*, size_t>>& path) const {
  if (const auto found = batched_.find(value); found != batched_.end()) return &found->second;
  const Node* node = value && graph.constant(value) == nullptr ? graph.producer(value) : nullptr;
  if (node == nullptr || node->inputs.empty() || --budget < 0) return nullptr;
  for (size_t input = 0; input < (ops::unwrapped(node->op).is<ops::Binary>() ? 2U : 1U); ++input) {
    if (const Batched* batched = find_path(graph, node->inputs[input], budget, path)) {
      path.emplace_back(node, input);
      return batched;
    }
  }
  return nullptr;
}

ValueId BlockTranslator::batch_to_space(Builder& b, ValueId x, const Ints& block, ValueId margins) const {
  const size_t rank = b.rank(x);
  const Roles roles = first_roles(rank, block);
  margins = as_list(b, margins);

  std::vector<std::pair<const Node*, size_t>> path;
  int budget = kMostSearchedNodes;
  if (const Batched* batched = find_path(b.graph(), x, budget, path); batched != nullptr && batched->block == block) {
    Unbatcher plan(b.graph(), block, roles);
    const auto follows = [&](const auto& link) { return plan.follow(*link.first, link.second); };
    const auto convolves = [](const auto& link) { return ops::unwrapped(link.first->op).template is<ops::Conv>(); };
    if (std::any_of(path.begin(), path.end(), convolves) && std::all_of(path.begin(), path.end(), follows) &&
        plan.roles() == roles) {
      Origins origins = batched->origins;
      origins.insert(origins.end(), b.origins().begin(), b.origins().end());
      return replay(b, batched->source, plan.steps(), ops::sub(b, batched->margins, margins), batched->fill, origins);
    }
  }

  const ValueId batch = ops::div(b, ops::size_of_axis(b, x, 0), ops::integers(b, {product(block)}));
  ValueIds divided{ops::integers(b, block), batch};
  ValueIds merged{batch};
  for (int64_t i = 0; i < std::ssize(block); ++i) {
    divided.push_back(ops::size_of_axis(b, x, i + 1));
    merged.push_back(ops::mul(b, divided.back(), ops::integers(b, {block[i]})));
  }
  merged.push_back(trailing_sizes(b, x, block));
  divided.push_back(merged.back());

  ValueId y = ops::reshape(b, x, joined_lists(b, divided));
  y = ops::transpose(b, y, inverse_permutation(blocks_first_order(rank, std::ssize(block))));
  y = ops::reshape(b, y, joined_lists(b, merged));
  return b.emit(ops::Pad{}, {y, pads_for(b, ops::sub(b, ops::integers(b, {0}), margins), roles)});
}

}  // namespace brink::formats
