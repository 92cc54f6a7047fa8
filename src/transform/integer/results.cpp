// Works backwards from a QuantizeLinear, asking of each float value for the integers that quantising it would give. A
// clip narrows the levels that are wanted, and an operator that only selects passes the question on. The search ends at
// a dequantised value, a product, a table or an operator with an integer form, which is then emitted with the wanted
// scale as its own.
#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "graph/operators/build.h"
#include "graph/operators/quantization.h"
#include "ops/core/elements.h"
#include "ops/movement/concat.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/quantized/lookup.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/quantized/scale_limits.h"
#include "transform/integer/fusion.h"

namespace brink::integer {
namespace {

/// How many of the first inputs are quantised, for an operator besides the products that has an integer form.
size_t quantized_operand_count(const Node& node) {
  return std::min(node.op.quantization_role().operands, node.inputs.size());
}

/// The integers that are wanted of a float value.
struct TargetLevels {
  ops::QuantizationPtr quantization;
  ElementType type;
  /// The clamp of the clips that have been passed, in levels.
  double lowest = ops::lowest_level(type);
  double highest = ops::highest_level(type);
  /// The source nodes that have been passed.
  Origins origins = {};

  bool clamps() const { return lowest != ops::lowest_level(type) || highest != ops::highest_level(type); }

  Tensor levels_of(const Tensor& reals) const {
    Tensor levels = ops::quantized(reals, *quantization, type);
    ops::map_elements<double>(levels, levels, [&](double level) { return std::clamp(level, lowest, highest); });
    return levels;
  }

  /// Quantising keeps order, so a clip before it is a clamp after it.
  TargetLevels before_clip(std::pair<double, double> bounds, const Origins& clip_origins) const {
    const Tensor ends = levels_of(from_reals(ElementType::f32, {2}, std::array{bounds.first, bounds.second}));
    return {quantization, type, real_at(ends, 0), real_at(ends, 1), joined(clip_origins, origins)};
  }
};

/// Whether each level becomes itself. Scales that a format stores in two ways differ in their last bits.
bool keeps_levels(const Quantization& from, const TargetLevels& to) {
  const double span = ops::highest_level(to.type) - ops::lowest_level(to.type);
  const double drift = span * std::abs(double{from.scales[0]} / to.quantization->scales[0] - 1);
  return from.zero_points == to.quantization->zero_points && drift < 0.25;
}

/// Each function gives the target's integers for a float value with less float work, or else none.
class ResultFuser {
 public:
  ResultFuser(Patch& patch, const MayFuse& may_fuse) : patch_(&patch), may_fuse_(&may_fuse) {}

  ValueId integers_for(ValueId value, const TargetLevels& target, int depth = 0) {
    constexpr int kDeepest = 16;
    if (const Dequantized x = activation_from(graph(), value)) return requantized(value, x, target);
    const Node* node = graph().producer(value);
    if (node == nullptr || depth == kDeepest || node->outputs.size() != 1) return {};
    const auto* product = node->op.as<ops::Quantized>();
    if (product == nullptr && !(*may_fuse_)(graph(), *node)) return {};
    // A float value that others read is computed anyway. Only a table is cheaper than quantising it.
    if (patch_->uses(value) != 1) return looked_up(value, target);

    if (product != nullptr) {
      const TargetLevels clipped = target.before_clip(product->range(), {});
      return emit(*product, node->inputs, clipped, node->origins);
    }
    if (const auto bounds = clip_bounds(node->op)) {
      const TargetLevels unclipped = target.before_clip(*bounds, node->origins);
      const ValueId result = integers_for(node->inputs[0], unclipped, depth + 1);
      if (result || unclipped.clamps()) return result;
      // Quantising clamps as tightly by itself.
      patch_->set_origins(joined(target.origins, node->origins));
      return ops::quantize(*patch_, node->inputs[0], target.quantization, target.type);
    }
    if (only_selects(node->op)) return selected(*node, target, depth);
    if (const ValueId result = looked_up(value, target)) return result;
    if (const ValueId result = wrapped(*node, target)) return result;
    return node->op.is<ops::Concat>() ? concatenated(*node, target, depth) : ValueId{};
  }

 private:
  const Graph& graph() const { return patch_->graph(); }

  ValueId emit(ops::Quantized op, ValueIds inputs, const TargetLevels& target, const Origins& origins) {
    op.output = target.quantization;
    op.to = target.type;
    op.lowest = target.lowest;
    op.highest = target.highest;
    patch_->set_origins(joined(origins, target.origins));
    return ops::emit_quantized(*patch_, op, std::move(inputs));
  }

  ValueId emit_bare(const Op& op, ValueIds inputs, const TargetLevels& target, Origins origins) {
    patch_->set_origins(std::move(origins));
    const ValueId result = patch_->emit(op, std::move(inputs));
    patch_->graph().set_quantization(result, target.quantization);
    return result;
  }

  ValueId requantized(ValueId value, const Dequantized& x, TargetLevels target) {
    const bool is_same = graph().element(x.integers) == target.type && keeps_levels(*x.quantization, target);
    if (is_same && !target.clamps()) return x.integers;
    const bool is_sole = patch_->uses(value) == 1;
    if (is_sole) target.origins = joined(std::move(target.origins), x.node->origins);

    const auto earlier = is_sole ? patch_->sole_producer<ops::Quantized>(x.integers) : Match<ops::Quantized>{};
    if (is_same && earlier && earlier.op->output && keeps_levels(*earlier.op->output, target)) {
      const auto [low, high] = earlier.op->range();
      std::tie(target.lowest, target.highest) =
          std::pair(std::clamp(low, target.lowest, target.highest), std::clamp(high, target.lowest, target.highest));
      return emit(*earlier.op, earlier.node->inputs, target, earlier.node->origins);
    }
    if (is_sole && patch_->sole_producer<ops::Lookup>(x.integers)) {
      if (const ValueId result = looked_up(value, target)) return result;
    }
    return emit({.op = ops::Identity{}, .inputs = {x.quantization}, .output = nullptr}, {x.integers}, target, {});
  }

  ValueId looked_up(ValueId value, const TargetLevels& target) {
    const auto table = tabulate(*patch_, value, *may_fuse_);
    if (!table) return {};
    return emit_bare(ops::Lookup{}, {table->source, patch_->constant(target.levels_of(table->reals))}, target,
                     joined(table->origins, target.origins));
  }

  ValueId wrapped(const Node& node, const TargetLevels& target) {
    ops::Quantized op{.op = node.op, .inputs = {}, .output = nullptr};
    ValueIds inputs = node.inputs;
    for (ValueId& input : std::span(inputs).first(quantized_operand_count(node))) {
      const Dequantized x = activation_from(graph(), input);
      if (!x) return {};
      op.inputs.push_back(x.quantization);
      input = x.integers;
    }
    return op.inputs.empty() ? ValueId{} : emit(op, std::move(inputs), target, origins_with_operands(*patch_, node));
  }

  ValueId selected(const Node& node, const TargetLevels& target, int depth) {
    ValueIds inputs = node.inputs;
    if (const auto* pad = node.op.as<ops::Pad>()) {
      const bool has_value = inputs.size() > 2 && inputs[2];
      const Tensor fill = has_value ? known_reals(graph(), inputs[2]) : Tensor(ElementType::f32, {});
      if (!fill) return {};
      inputs.resize(2);
      if (pad->mode == ops::Pad::Mode::constant) inputs.push_back(patch_->constant(target.levels_of(fill)));
    }
    inputs[0] = integers_for(inputs[0], target, depth + 1);
    return inputs[0] ? emit_bare(node.op, std::move(inputs), target, node.origins) : ValueId{};
  }

  /// Where only some parts have integers behind them, the others are quantised on their own.
  ValueId concatenated(const Node& node, const TargetLevels& target, int depth) {
    if (target.clamps()) return {};
    ValueIds parts;
    for (const ValueId input : node.inputs) parts.push_back(integers_for(input, target, depth + 1));
    if (std::count(parts.begin(), parts.end(), ValueId{}) == std::ssize(parts)) return {};
    patch_->set_origins(target.origins);
    for (size_t i = 0; i < parts.size(); ++i) {
      if (!parts[i]) parts[i] = ops::quantize(*patch_, node.inputs[i], target.quantization, target.type);
    }
    return emit_bare(node.op, std::move(parts), target, node.origins);
  }

  Patch* patch_;
  const MayFuse* may_fuse_;
};

/// One scale for each channel as a division, which a product before it can take in, and then one scale of 1.
ValueIds quantize_after_dividing(Patch& patch, const Quantization& quantization) {
  if (!ops::has_one_zero_point(quantization)) return {};
  const ValueId x = patch.input(0);
  const ValueId steps = ops::div(patch, x, broadcast_scales(patch, quantization, patch.rank(x)));
  return {ops::quantize(patch, steps, ops::per_tensor(1, quantization.zero_points[0]), patch.element(patch.output()))};
}

/// Kernels take a constant scale. One that is found as the model runs is applied in float.
ValueIds quantize_in_steps(Patch& patch) {
  const Inputs in = patch.inputs();
  if (in.constant(1) != nullptr || in.shape(1) != Shape() || in.element(1) != ElementType::f32) return {};
  ValueId steps = ops::unary(patch, ops::Unary::Function::round, ops::div(patch, patch.input(0), patch.input(1)));
  if (in.has(2))
    steps = ops::add(patch, steps, ops::cast(patch, ops::reshape(patch, patch.input(2), Ints{}), ElementType::f32));
  return {ops::quantize(patch, steps, ops::per_tensor(1), patch.element(patch.output()))};
}

}  // namespace

ValueIds fuse_quantize(Patch& patch, const MayFuse& may_fuse) {
  if (!patch.node().op.is<ops::QuantizeLinear>() || patch.element(patch.input(0)) != ElementType::f32) return {};
  const ops::QuantizationPtr quantization = ops::quantization_of(patch.graph(), patch.node());
  const ElementType type = patch.element(patch.output());
  if (!is_short_integer(type)) return {};
  if (!quantization) return quantize_in_steps(patch);
  if (!ops::suits_integer_arithmetic(*quantization, false)) return {};
  if (quantization->scales.size() > 1) return quantize_after_dividing(patch, *quantization);
  const TargetLevels target{.quantization = quantization, .type = type, .origins = patch.origins()};
  const ValueId result = ResultFuser(patch, may_fuse).integers_for(patch.input(0), target);
  return result ? ValueIds{result} : ValueIds{};
}

}  // namespace brink::integer
