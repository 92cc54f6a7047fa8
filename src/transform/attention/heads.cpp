// Finds softmax(Q K) V from its last product backwards. First it only looks; then it strips the operands of the scales,
// transposes and repeats that ops::Attention does by itself, and has the masks taken apart.
#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "graph/operators/build.h"
#include "ops/core/checks.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/where.h"
#include "ops/layers/attention.h"
#include "ops/layers/matmul.h"
#include "ops/movement/expand.h"
#include "ops/movement/tile.h"
#include "ops/movement/transpose.h"
#include "ops/reduction/softmax.h"
#include "transform/attention/masks.h"
#include "transform/weights/narrow_weights.h"

namespace brink::attention {
namespace {

using Guard = ops::Attention::Guard;

/// How many nodes back an operand or the scores are followed.
constexpr int kLongestPath = 10;

/// A mask that is added to the scores, or else a condition on which a Where keeps them or gives `fill`.
struct MaskStep {
  ValueId mask;
  std::optional<double> fill = {};
  bool keeps_where = true;
};

/// The way from the first product to the softmax.
struct Scores {
  Match<ops::MatMul> product;
  double scale = 1;
  /// What follows a tanh, if there is one.
  std::optional<double> softcap = {};
  std::vector<MaskStep> masks = {};
  /// Where [batch * heads, S, T] is reshaped to meet its masks: the leading sizes there, and whether it is still so.
  Ints regrouped = {};
  bool is_regrouped = false;
  Covered nodes = {};
};

/// x * factor, or x / (1 / factor).
std::optional<std::pair<ValueId, double>> scaling_of(const Patch& patch, ValueId value) {
  const auto binary = simplification::with_constant(patch.graph(), patch.producer<ops::Binary>(value));
  if (!binary || binary->constant.size() != 1) return std::nullopt;
  const auto affine = simplification::as_affine(*binary, real_at(binary->constant, 0));
  if (!affine || affine->shift != 0 || !simplification::is_ordinary_scale(affine->scale)) return std::nullopt;
  return std::pair(binary->x, affine->scale);
}

/// The sizes before the last two, if they are known.
std::optional<Ints> leading_sizes(const Patch& patch, ValueId value) {
  if (!has_rank_from(patch, value, 3)) return std::nullopt;
  return known_values(ops::dims_between(patch.shape(value), 0, patch.rank(value) - 2));
}

bool regroup(const Patch& patch, const Node& reshape, Scores& scores) {
  const auto from = leading_sizes(patch, reshape.inputs[0]);
  const auto to = leading_sizes(patch, reshape.outputs[0]);
  if (!from || !to || product(*from) != product(*to)) return false;
  Dims sizes(to->begin(), to->end());
  for (const size_t axis : {2, 1}) sizes.push_back(size_from_end(patch, reshape.inputs[0], axis));
  if (reshaping_to(patch, reshape.outputs[0], sizes) == nullptr) return false;
  if (std::exchange(scores.is_regrouped, !scores.is_regrouped))
    return from == scores.regrouped && to == leading_sizes(patch, scores.product.node->outputs[0]);
  return std::exchange(scores.regrouped, *to).empty() && scores.masks.empty();
}

std::optional<Scores> scores_of(const Patch& patch, ValueId value, int depth = 0) {
  const Node* node = patch.uses(value) == 1 ? patch.graph().producer(value) : nullptr;
  if (node == nullptr || depth == kLongestPath || !runs_as_f32(patch.element(value))) return std::nullopt;
  const auto before = [&](ValueId input) {
    auto scores = scores_of(patch, input, depth + 1);
    if (scores) scores->nodes.push_back(node);
    return scores;
  };
  const ValueIds& in = node->inputs;
  if (const auto product = patch.producer<ops::MatMul>(value)) {
    const bool has_heads = has_rank_from(patch, in[0], 2) && has_rank_from(patch, in[1], 2);
    return has_heads && !is_weight(patch.graph(), in[1]) ? std::optional(Scores{.product = product, .nodes = {node}})
                                                         : std::nullopt;
  }
  if (node->op.is<ops::Cast>()) return before(in[0]);
  if (const auto scaling = scaling_of(patch, value)) {
    auto scores = before(scaling->first);
    if (!scores || !scores->masks.empty()) return std::nullopt;
    (scores->softcap ? *scores->softcap : scores->scale) *= scaling->second;
    return scores;
  }
  if (node->op == ops::Unary{ops::Unary::Function::tanh}) {
    auto scores = before(in[0]);
    return scores && scores->masks.empty() && !std::exchange(scores->softcap, 1) ? scores : std::nullopt;
  }
  if (node->op.only_reshapes()) {
    auto scores = before(in[0]);
    return scores && regroup(patch, *node, *scores) ? scores : std::nullopt;
  }
  const bool chooses = node->op.is<ops::Where>();
  if (!chooses && node->op != ops::Binary{ops::Binary::Function::add}) return std::nullopt;
  for (const size_t side : {0, 1}) {
    const ValueId other = in[in.size() - 1 - side];
    auto scores = before(in[in.size() - 2 + side]);
    if (!scores || (!scores->regrouped.empty() && !scores->is_regrouped)) continue;
    const Tensor* fill = patch.constant_value(other);
    if (chooses && (fill == nullptr || fill->size() != 1)) continue;
    scores->masks.push_back(chooses ? MaskStep{in[0], real_at(*fill, 0), side == 0} : MaskStep{other});
    return scores;
  }
  return std::nullopt;
}

/// The way from the softmax to the second product.
struct Weights {
  Match<ops::Softmax> softmax = {};
  /// Where the weights are replaced by zeros.
  ValueId is_zeroed = {};
  Guard guard = Guard::none;
  Covered nodes = {};
};

std::optional<Weights> weights_of(const Patch& patch, ValueId value) {
  Weights weights;
  for (int readers = 1; patch.uses(value) == readers && runs_as_f32(patch.element(value));) {
    const Node* node = patch.graph().producer(value);
    if (node == nullptr) break;
    weights.nodes.push_back(node);
    readers = 1;
    if (const auto softmax = patch.producer<ops::Softmax>(value)) {
      weights.softmax = softmax;
      if (softmax.op->log || !has_rank_from(patch, value, 2)) break;
      return softmax.op->axis.in(patch.rank(value)) + 1 == patch.rank(value) ? std::optional(weights) : std::nullopt;
    }
    if (node->op.is<ops::Cast>()) {
      value = node->inputs[0];
      continue;
    }
    if (!node->op.is<ops::Where>() || weights.is_zeroed || uniform_value(patch, node->inputs[1]) != 0 ||
        patch.constant_value(node->inputs[1])->size() != 1) {
      break;
    }
    weights.is_zeroed = node->inputs[0];
    value = node->inputs[2];
    const auto test = patch.sole_producer<ops::Unary>(weights.is_zeroed);
    if (computes(test, ops::Unary::Function::is_nan) && test.input(0) == value) {
      weights.guard = Guard::nan;
      weights.nodes.push_back(test.node);
      readers = 2;
    }
  }
  return std::nullopt;
}

/// What zeroing the weights on that condition amounts to, if it is that the only mask is -inf throughout a row.
std::optional<Guard> guard_of(Patch& patch, ValueId condition, const Scores& scores, const Shape& weights) {
  if (uniform_value(patch, condition) == 0 && broadcast(weights, patch.shape(condition)) == weights) return Guard::none;
  if (scores.masks.size() != 1 || scores.masks[0].fill || !scores.regrouped.empty()) return std::nullopt;
  const ValueId mask = scores.masks[0].mask;
  if (!has_rank_from(patch, mask, 1)) return std::nullopt;
  bool is_so = false;
  if (patch.constant_value(condition) != nullptr && patch.constant_value(mask) != nullptr) {
    const ValueId largest = ops::reduce(patch, ops::Reduce::Function::max, mask, {-1}, true);
    const Tensor* expected = patch.constant_value(
        ops::binary(patch, ops::Binary::Function::equal, largest, ops::scalar_like(patch, mask, -HUGE_VAL)));
    is_so = expected != nullptr && identical(*expected, *patch.constant_value(condition));
  } else if (const auto test = patch.producer<ops::Binary>(condition); computes(test, ops::Binary::Function::equal)) {
    const auto largest = patch.producer<ops::Reduce>(test.input(0));
    AxisFlags last(patch.rank(mask), false);
    last.back() = true;
    is_so = computes(largest, ops::Reduce::Function::max) && largest.op->keep_dims && largest.input(0) == mask &&
            ops::Reduce::reduced_axes(patch.graph().facts(largest.node->inputs)) == last &&
            uniform_value(patch, test.input(1)) == -HUGE_VAL && patch.constant_value(test.input(1))->size() == 1;
  }
  return is_so ? std::optional(Guard::masked) : std::nullopt;
}

Ints last_two_swapped(size_t rank) {
  Ints order = first_integers(rank);
  std::swap(order[rank - 2], order[rank - 1]);
  return order;
}

ValueId swap_last_axes(Patch& patch, ValueId x, Covered& nodes) {
  Ints order = last_two_swapped(patch.rank(x));
  if (const auto earlier = patch.producer<ops::Transpose>(x); earlier && has_rank_from(patch, earlier.input(0), 2)) {
    if (patch.uses(x) <= 1) nodes.push_back(earlier.node);
    x = earlier.input(0);
    order = permuted(earlier.op->permutation, order);
  }
  return is_identity_permutation(order) ? x : ops::transpose(patch, x, order);
}

/// PyTorch's exporter swaps the last two axes of x by flattening the others, and restoring them. Returns that x.
ValueId swapped_while_flat(const Patch& patch, ValueId value) {
  const Node* restore = patch.graph().producer(value);
  if (restore == nullptr || !restore->op.only_reshapes()) return {};
  const auto swap = patch.producer<ops::Transpose>(restore->inputs[0]);
  const Node* flatten = swap && swap.op->permutation == Ints{0, 2, 1} ? patch.graph().producer(swap.input(0)) : nullptr;
  if (flatten == nullptr || !flatten->op.only_reshapes() || !has_rank_from(patch, flatten->inputs[0], 3)) return {};
  const Shape& x = patch.shape(flatten->inputs[0]);
  const size_t rank = x.rank();
  const bool is_swap =
      reshaping_to(patch, swap.input(0), {ops::size_between(x, 0, rank - 2), x[rank - 2], x[rank - 1]}) &&
      reshaping_to(patch, value, permuted(x.dims(), last_two_swapped(rank)));
  return is_swap ? flatten->inputs[0] : ValueId{};
}

/// The operand without the factors on its way, which go into the scale.
ValueId unscaled(Patch& patch, ValueId value, Scores& scores, int depth = 0) {
  if (depth == kLongestPath) return value;
  if (const auto scaling = scaling_of(patch, value);
      scaling && patch.uses(value) == 1 && simplification::is_ordinary_scale(scores.scale * scaling->second)) {
    scores.scale *= scaling->second;
    scores.nodes.push_back(patch.graph().producer(value));
    return unscaled(patch, scaling->first, scores, depth + 1);
  }
  if (const ValueId x = swapped_while_flat(patch, value))
    return swap_last_axes(patch, unscaled(patch, x, scores, depth + 1), scores.nodes);
  const auto transpose = patch.sole_producer<ops::Transpose>(value);
  return transpose ? emit_again(patch, *transpose.node, {unscaled(patch, transpose.input(0), scores, depth + 1)})
                   : value;
}

/// Heads that are `group` repeats of each of those in `single`, [..., heads, 1, T, size].
struct Repeats {
  ValueId single = {};
  int64_t group = 1;
};

Repeats repeats_of(const Patch& patch, ValueId value) {
  const Node* merge = patch.graph().producer(value);
  const Node* repeat =
      merge != nullptr && merge->op.only_reshapes() ? patch.graph().producer(merge->inputs[0]) : nullptr;
  if (repeat == nullptr || (!repeat->op.is<ops::Expand>() && !repeat->op.is<ops::Tile>())) return {};
  const ValueId single = repeat->inputs[0];
  const ValueId repeated = repeat->outputs[0];
  if (!has_rank_from(patch, single, 4) || !has_rank_from(patch, repeated, 4)) return {};
  const int64_t group = size_from_end(patch, repeated, 3).known().value_or(0);
  const size_t axis = patch.rank(repeated) - 3;
  if (group < 2 || ops::with_size(patch.shape(repeated), axis, 1) != patch.shape(single)) return {};
  Dims merged = ops::dims_between(patch.shape(single), 0, axis);
  merged.back() = merged.back() * group;
  ops::append_sizes(merged, patch.shape(single), axis + 1, axis + 3);
  return reshaping_to(patch, value, merged) != nullptr ? Repeats{single, group} : Repeats{};
}

ValueId without_group_axis(Patch& patch, ValueId single) {
  const size_t axis = patch.rank(single) - 3;
  Dims sizes = ops::dims_between(patch.shape(single), 0, axis);
  ops::append_sizes(sizes, patch.shape(single), axis + 1, axis + 3);
  const Node* node = patch.graph().producer(single);
  const bool is_undone = node != nullptr && node->op.only_reshapes() && patch.shape(node->inputs[0]) == sizes;
  return is_undone ? node->inputs[0] : ops::squeeze(patch, single, {-3});
}

ValueId with_leading_sizes(Patch& patch, ValueId x, const Ints& sizes) {
  const ValueId matrix = ops::slice(patch, ops::shape_of(patch, x), 0, -2, INT64_MAX);
  return ops::reshape(patch, x, ops::concat(patch, {ops::integers(patch, sizes), matrix}, 0));
}

/// Fills in the masks of the operator. One step may hide keys, and the others become its bias.
bool take_masks(Patch& patch, MaskReader& reader, std::vector<MaskStep> steps, ops::Attention& op, ValueIds& inputs) {
  const auto chooses = [](const MaskStep& step) { return step.fill.has_value(); };
  const bool has_where = std::ranges::any_of(steps, chooses);
  for (MaskStep& step : steps) step.mask = reader.compacted(step.mask, steps.size() == 1);
  std::optional<Choice> hiding;
  ValueId bias;
  for (const MaskStep& step : steps) {
    if (step.fill) {
      if (hiding && (hiding->fill != *step.fill || op.adds_bias)) return false;
      if (!hiding) hiding = Choice{.fill = *step.fill};
      reader.require(step.mask, step.keeps_where, hiding->sight);
      continue;
    }
    const auto choice = has_where || hiding ? std::nullopt : reader.choice_of(step.mask);
    // Without a bound there is nothing to gain.
    if (choice && choice->sight.positions && (!choice->bias || steps.size() == 1)) {
      hiding = choice;
      op.adds_product = std::isfinite(choice->fill);
      op.adds_bias = steps.size() > 1;
      if (choice->bias) bias = choice->bias;
      continue;
    }
    // One bias cannot both count and not count where a key is hidden.
    if (hiding && bias && !op.adds_bias) return false;
    op.adds_bias = op.adds_bias || hiding;
    if (bias && patch.element(bias) != patch.element(step.mask)) return false;
    bias = bias ? ops::add(patch, bias, step.mask) : step.mask;
  }
  Sight sight = hiding ? hiding->sight : Sight{};
  if (hiding) op.fill = static_cast<float>(hiding->fill);
  if (bias) bias = ops::cast(patch, bias, patch.element(inputs[0]));
  if (reader.has_lost_sizes()) {
    ValueId& mask = bias ? bias : sight.keep;
    mask = reader.expanded(mask ? mask : ops::scalar(patch, ElementType::boolean, 1));
  }
  op.crops_masks = reader.has_cropped();
  inputs.insert(inputs.end(), {bias, sight.keep, sight.positions, sight.first, sight.last});
  while (!inputs.back()) inputs.pop_back();
  return true;
}

}  // namespace

ValueIds gather_heads(Patch& patch) {
  const auto last = current<ops::MatMul>(patch);
  if (!last || !has_rank_from(patch, last.input(1), 2) || is_weight(patch.graph(), last.input(1))) return {};
  auto weights = weights_of(patch, last.input(0));
  auto scores = weights ? scores_of(patch, weights->softmax.input(0)) : std::nullopt;
  if (!scores || scores->is_regrouped || !simplification::is_ordinary_scale(scores->scale)) return {};
  const ValueId products = scores->product.node->outputs[0];
  const ElementType type = patch.element(products);
  if (!has_rank_from(patch, last.input(0), 2) || patch.rank(last.input(0)) != patch.rank(products) ||
      type != patch.element(patch.output())) {
    return {};
  }
  ops::Attention op{.softcap = static_cast<float>(scores->softcap.value_or(0)), .guard = weights->guard};
  if (weights->is_zeroed && op.guard == Guard::none) {
    const auto guard = guard_of(patch, weights->is_zeroed, *scores, patch.shape(weights->softmax.input(0)));
    if (!guard) return {};
    op.guard = *guard;
  }

  ValueIds inputs{unscaled(patch, scores->product.input(0), *scores),
                  unscaled(patch, scores->product.input(1), *scores), last.input(1)};
  if (!scores->product.op->transpose_b) inputs[1] = swap_last_axes(patch, inputs[1], scores->nodes);
  if (last.op->transpose_b) inputs[2] = swap_last_axes(patch, inputs[2], scores->nodes);
  op.scale = static_cast<float>(scores->scale * scores->softcap.value_or(1));
  Dims key_counts{size_from_end(patch, products, 1), size_from_end(patch, inputs[1], 2),
                  size_from_end(patch, inputs[2], 2)};

  Shape unmasked = patch.shape(products);
  const auto leading = leading_sizes(patch, products);
  if (!scores->regrouped.empty()) {
    for (ValueId& input : inputs) {
      if (leading_sizes(patch, input) != leading) return {};
      input = with_leading_sizes(patch, input, scores->regrouped);
    }
    Dims sizes(scores->regrouped.begin(), scores->regrouped.end());
    ops::append_sizes(sizes, unmasked, unmasked.rank() - 2, unmasked.rank());
    unmasked = sizes;
  }
  const Repeats keys = repeats_of(patch, inputs[1]);
  const Repeats values = repeats_of(patch, inputs[2]);
  if (keys.group > 1 && keys.group == values.group && patch.rank(inputs[0]) >= 3) {
    op.group = keys.group;
    inputs[1] = without_group_axis(patch, keys.single);
    inputs[2] = without_group_axis(patch, values.single);
    for (const size_t input : {1, 2}) key_counts.push_back(size_from_end(patch, inputs[input], 2));
  }
  MaskReader reader(patch, unmasked, std::move(key_counts));
  if (!take_masks(patch, reader, scores->masks, op, inputs)) return {};

  scores->nodes.insert(scores->nodes.end(), weights->nodes.begin(), weights->nodes.end());
  cover(patch, std::move(scores->nodes));
  const ValueId result = patch.emit(op, std::move(inputs));
  return {scores->regrouped.empty() ? result : with_leading_sizes(patch, result, leading.value())};
}

}  // namespace brink::attention
