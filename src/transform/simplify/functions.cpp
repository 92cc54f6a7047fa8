// Rules that recognise a function that an exporter has spelled out in arithmetic, such as GELU or a layer norm.
// Exporters order and group the constants in many ways, so arithmetic with scalars is first read as scale * x + shift,
// and patterns compare those two numbers.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/numbers.h"
#include "graph/operators/build.h"
#include "ops/layers/normalization.h"
#include "transform/simplify/matching.h"
#include "transform/simplify/rules.h"

namespace brink::simplification {
namespace {

using ops::Binary;
using ops::Unary;
using Pair = Binary::Function;
using Single = Unary::Function;
/// The nodes of a pattern besides its last one.
using Nodes = std::vector<const Node*>;

/// How many steps back a pattern is followed. The longest, GELU's cubic, takes five.
constexpr int kLongestChain = 6;
constexpr double kLargestShift = 16;

/// Equal but for the rounding of a few constants to float.
bool near(double value, double wanted) { return std::abs(value - wanted) <= 1e-6 * std::abs(wanted); }

void absorb_all(Patch& patch, Nodes nodes) {
  std::sort(nodes.begin(), nodes.end(), [](const Node* a, const Node* b) { return a->outputs[0] > b->outputs[0]; });
  for (const Node* node : nodes) patch.absorb(*node);
}

/// A float Binary whose constant is one number.
std::optional<WithConstant> with_scalar(const Patch& patch, const Match<Binary>& binary) {
  auto found = with_constant(patch.graph(), binary);
  return found && found->constant.size() == 1 && is_float(patch.element(found->x)) ? found : std::nullopt;
}

/// A value as scale * base + shift.
struct Scaled {
  ValueId base;
  Affine affine = {};
};

/// One step of arithmetic with a scalar, if it can be merged with others. A large shift rounds its operand, or takes
/// most of it off, and an extreme scale overflows or underflows. The functions that patterns become have f32 constants.
std::optional<Affine> mergeable_step(const Patch& patch, const WithConstant& operands) {
  const auto affine = as_affine(operands, real_at(operands.constant, 0));
  return affine && std::abs(affine->shift) <= kLargestShift && is_ordinary_scale(affine->scale) &&
                 patch.element(operands.x) != ElementType::f64
             ? affine
             : std::nullopt;
}

/// Looks back through arithmetic with scalars that nothing else reads. It also passes `value` itself if that is the
/// result of the node on offer.
Scaled peel_scalars(const Patch& patch, ValueId value, Nodes& nodes) {
  Scaled result{value};
  for (int step = 0; step < kLongestChain; ++step) {
    const bool on_offer = result.base == patch.output();
    const auto binary = on_offer ? current<Binary>(patch) : patch.sole_producer<Binary>(result.base);
    const auto operands = with_scalar(patch, binary);
    const auto inner = operands ? mergeable_step(patch, *operands) : std::nullopt;
    // Two shifts could cancel.
    if (!inner || (inner->shift != 0 && result.affine.shift != 0)) break;
    if (!on_offer) nodes.push_back(binary.node);
    const auto [scale, shift] = result.affine;
    result = {operands->x, {scale * inner->scale, scale * inner->shift + shift}};
  }
  return result;
}

/// Coefficients, from the constant term to the cube.
using Cubic = std::array<double, 4>;

std::optional<Cubic> multiplied(const Cubic& a, const Cubic& b) {
  Cubic result{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= result.size()) return std::nullopt;
      result[i + j] += a[i] * b[j];
    }
  }
  return result;
}

std::optional<Cubic> polynomial_in(const Patch& patch, ValueId value, ValueId x, Nodes& nodes, int depth = 0) {
  if (value == x) return Cubic{0, 1};
  const auto binary = patch.sole_producer<Binary>(value);
  if (!binary || depth == kLongestChain) return std::nullopt;
  nodes.push_back(binary.node);
  if (const auto operands = with_scalar(patch, binary)) {
    const double scalar = real_at(operands->constant, 0);
    if (operands->function == Pair::pow && !operands->constant_first && operands->x == x && scalar == 3) {
      return Cubic{0, 0, 0, 1};
    }
    const auto affine = mergeable_step(patch, *operands);
    auto result = affine ? polynomial_in(patch, operands->x, x, nodes, depth + 1) : std::nullopt;
    if (!result || (affine->shift != 0 && (*result)[0] != 0)) return std::nullopt;
    for (double& coefficient : *result) coefficient *= affine->scale;
    (*result)[0] += affine->shift;
    return result;
  }
  if (!computes(binary, Pair::add) && !computes(binary, Pair::mul)) return std::nullopt;
  auto left = polynomial_in(patch, binary.input(0), x, nodes, depth + 1);
  const auto right = polynomial_in(patch, binary.input(1), x, nodes, depth + 1);
  if (!left || !right) return std::nullopt;
  if (computes(binary, Pair::mul)) return multiplied(*left, *right);
  for (size_t i = 0; i < left->size(); ++i) (*left)[i] += (*right)[i];
  return left;
}

bool is_relu6(const Unary& unary) { return unary == Unary{Single::clip, 0, 6}; }

/// The activation that equals x * (outer.scale * gate(argument(x)) + outer.shift).
std::optional<Unary> gated_activation(const Unary& gate, const Affine& outer, const Cubic& argument) {
  const auto is = [&](const Affine& wanted_outer, const Cubic& wanted) {
    return near(outer.scale, wanted_outer.scale) && near(outer.shift, wanted_outer.shift) &&
           std::equal(argument.begin(), argument.end(), wanted.begin(), near);
  };
  const double root_half = 1 / std::numbers::sqrt2;
  const double slope = std::sqrt(2 / std::numbers::pi);
  if (gate.function == Single::sigmoid && is({}, {0, argument[1]})) {
    return Unary{Single::swish, static_cast<float>(argument[1])};
  }
  const bool hard_sigmoid = gate.function == Single::hard_sigmoid && near(gate.alpha, 1.0 / 6) && gate.beta == 0.5F;
  if ((hard_sigmoid && is({}, {0, 1})) || (is_relu6(gate) && is({1.0 / 6, 0}, {3, 1})))
    return Unary{Single::hard_swish};
  if (gate.function == Single::erf && (is({0.5, 0.5}, {0, root_half}) || is({-0.5, 0.5}, {0, -root_half}))) {
    return Unary{Single::gelu};
  }
  if (gate.function == Single::tanh && is({0.5, 0.5}, {0, slope, 0, slope * 0.044715})) return Unary{Single::gelu_tanh};
  return std::nullopt;
}

/// Matches gain * factor * gated, where `factor` is a multiple of some x and `gated` is computed from x.
ValueIds replace_gated(Patch& patch, double gain, ValueId factor, ValueId gated, Nodes nodes) {
  const auto [x, of_x] = peel_scalars(patch, factor, nodes);
  const auto [gate_output, of_gate] = peel_scalars(patch, gated, nodes);
  const auto gate = patch.sole_producer<Unary>(gate_output);
  if (!gate || of_x.shift != 0 || !is_float(patch.element(x))) return {};
  nodes.push_back(gate.node);
  const Affine outer{gain * of_x.scale * of_gate.scale, gain * of_x.scale * of_gate.shift};

  std::optional<Unary> activation;
  if (const auto inner = patch.sole_producer<Unary>(gate.input(0)); computes(inner, Single::softplus)) {
    nodes.push_back(inner.node);
    const bool is_mish =
        computes(gate, Single::tanh) && inner.input(0) == x && near(outer.scale, 1) && outer.shift == 0;
    if (is_mish) activation = Unary{Single::mish};
  } else if (const auto argument = polynomial_in(patch, gate.input(0), x, nodes)) {
    activation = gated_activation(*gate.op, outer, *argument);
  }
  if (!activation) return {};
  absorb_all(patch, std::move(nodes));
  return {patch.emit(*activation, {x})};
}

/// A node that clips floats: its input and its bounds.
struct Clip {
  ValueId x;
  float low = -HUGE_VALF;
  float high = HUGE_VALF;
};

std::optional<Clip> clip_of(const Patch& patch, const Node& node) {
  if (const auto* unary = node.op.as<Unary>(); unary != nullptr && is_float(patch.element(node.inputs[0]))) {
    if (unary->function == Single::relu) return Clip{node.inputs[0], 0};
    const bool ordered = unary->function == Single::clip && unary->alpha <= unary->beta;
    return ordered ? std::optional(Clip{node.inputs[0], unary->alpha, unary->beta}) : std::nullopt;
  }
  const auto operands = with_scalar(patch, {&node, node.op.as<Binary>()});
  if (!operands) return std::nullopt;
  const double scalar = real_at(operands->constant, 0);
  const auto bound = static_cast<float>(scalar);
  if (bound != scalar) return std::nullopt;
  if (operands->function == Pair::max) return Clip{.x = operands->x, .low = bound};
  return operands->function == Pair::min ? std::optional(Clip{.x = operands->x, .high = bound}) : std::nullopt;
}

/// The first of the trailing axes that `value` is the mean over, if it is one, and what it is the mean of.
std::optional<std::pair<int64_t, ValueId>> trailing_mean(const Patch& patch, ValueId value, Nodes& nodes) {
  const auto mean = patch.sole_producer<ops::Reduce>(value);
  if (!computes(mean, ops::Reduce::Function::mean) || !mean.op->keep_dims) return std::nullopt;
  const Inputs inputs = patch.graph().facts(mean.node->inputs);
  const auto reduced = inputs.all_ranked() ? ops::Reduce::reduced_axes(inputs) : std::nullopt;
  if (!reduced || reduced->empty() || !reduced->back() || !std::is_sorted(reduced->begin(), reduced->end())) {
    return std::nullopt;
  }
  nodes.push_back(mean.node);
  return std::pair(-std::count(reduced->begin(), reduced->end(), true), mean.input(0));
}

/// Matches centered / deviation, where centered = x - mean(x) and deviation = sqrt(mean(centered²) + epsilon).
ValueIds replace_layer_norm(Patch& patch, ValueId centered, ValueId deviation, Nodes nodes) {
  const auto root = patch.sole_producer<Unary>(deviation);
  const auto difference = patch.producer<Binary>(centered);
  // The square reads it twice.
  if (!computes(root, Single::sqrt) || !computes(difference, Pair::sub) || patch.uses(centered) != 3) return {};
  const auto [variance, epsilon] = peel_scalars(patch, root.input(0), nodes);
  const auto of_squares = trailing_mean(patch, variance, nodes);
  const auto of_x = trailing_mean(patch, difference.input(1), nodes);
  if (!of_squares || !of_x || of_squares->first != of_x->first || of_x->second != difference.input(0)) return {};
  const auto square = patch.sole_producer<Binary>(of_squares->second);
  if (!computes(square, Pair::mul) || square.node->inputs != ValueIds{centered, centered}) return {};
  if (epsilon.scale != 1 || !is_float(patch.element(centered))) return {};
  nodes.insert(nodes.end(), {root.node, difference.node, square.node});
  absorb_all(patch, std::move(nodes));
  return {patch.emit(ops::LayerNorm{of_x->first, static_cast<float>(epsilon.shift)}, {of_x->second})};
}

/// Matches x / sqrt(squares), where squares = mean(x²) + epsilon.
ValueIds replace_rms_norm(Patch& patch, ValueId x, ValueId squares, Nodes nodes) {
  const auto [mean, epsilon] = peel_scalars(patch, squares, nodes);
  const auto of_squares = trailing_mean(patch, mean, nodes);
  const auto square = of_squares ? patch.sole_producer<Binary>(of_squares->second) : Match<Binary>{};
  if (!computes(square, Pair::mul) || square.node->inputs != ValueIds{x, x} || epsilon.scale != 1) return {};
  if (!is_float(patch.element(x)) || patch.element(x) == ElementType::f64) return {};
  nodes.push_back(square.node);
  absorb_all(patch, std::move(nodes));
  return {patch.emit(ops::RmsNorm{of_squares->first, static_cast<float>(epsilon.shift)}, {x})};
}

/// What `value` is the square root of, if it is one.
ValueId under_root(const Patch& patch, ValueId value, Nodes& nodes) {
  const auto root = patch.sole_producer<Unary>(value);
  nodes.push_back(root.node);
  return computes(root, Single::sqrt) ? root.input(0) : ValueId{};
}

/// What `value` is one over the square root of, if it is.
ValueId under_inverse_root(const Patch& patch, ValueId value, Nodes& nodes) {
  nodes.push_back(patch.graph().producer(value));
  if (const auto inverse = patch.sole_producer<Unary>(value); computes(inverse, Single::reciprocal))
    return under_root(patch, inverse.input(0), nodes);
  const auto operands = with_scalar(patch, patch.sole_producer<Binary>(value));
  if (!operands) return {};
  if (operands->function == Pair::div && operands->constant_first && is_all(operands->constant, 1))
    return under_root(patch, operands->x, nodes);
  const bool is_power = operands->function == Pair::pow && !operands->constant_first;
  return is_power && is_all(operands->constant, -0.5) ? operands->x : ValueId{};
}

ValueIds scale_rms_norm(Patch& patch) {
  const auto scaling = with_constant(patch.graph(), current<Binary>(patch));
  const auto norm = scaling ? patch.sole_producer<ops::RmsNorm>(scaling->x) : Match<ops::RmsNorm>{};
  if (!norm || norm.input(1)) return {};
  const Tensor& scale = scaling->constant;
  const size_t axes = std::min<size_t>(scale.rank(), -norm.op->first_axis.as_written());
  if (product(std::span(scale.shape()).last(axes)) != scale.size()) return {};
  patch.absorb(*norm.node);
  return {patch.emit(*norm.op, {norm.input(0), patch.input(scaling->constant_first ? 0 : 1)})};
}

}  // namespace

ValueIds square_by_multiplying(Patch& patch) {
  const auto power = with_constant(patch.graph(), current<Binary>(patch));
  if (!power || power->function != Pair::pow || power->constant_first || !is_all(power->constant, 2)) return {};
  return {ops::mul(patch, power->x, power->x)};
}

ValueIds recognize_clip(Patch& patch) {
  auto clip = clip_of(patch, patch.node());
  if (!clip) return {};
  const Node* earlier = patch.uses(clip->x) == 1 ? patch.graph().producer(clip->x) : nullptr;
  if (const auto inner = earlier != nullptr ? clip_of(patch, *earlier) : std::nullopt) {
    clip = {inner->x, std::clamp(inner->low, clip->low, clip->high), std::clamp(inner->high, clip->low, clip->high)};
    patch.absorb(*earlier);
  }
  if (clip->low == -HUGE_VALF && clip->high == HUGE_VALF) return {clip->x};
  const bool is_relu = clip->low == 0 && clip->high == HUGE_VALF;
  const Op op = is_relu ? Unary{Single::relu} : Unary{Single::clip, clip->low, clip->high};
  return op == patch.node().op && clip->x == patch.input(0) ? ValueIds{} : ValueIds{patch.emit(op, {clip->x})};
}

ValueIds recognize_leaky_relu(Patch& patch) {
  const auto binary = current<Binary>(patch);
  const auto leaky = [&](ValueId x, double slope) {
    return ValueIds{ops::unary(patch, Single::leaky_relu, x, static_cast<float>(slope))};
  };
  if (!binary || patch.element(patch.output()) != ElementType::f32) return {};
  if (computes(binary, Pair::prelu)) {
    const auto operands = with_scalar(patch, binary);
    return operands && !operands->constant_first ? leaky(operands->x, real_at(operands->constant, 0)) : ValueIds{};
  }
  for (size_t side = 0; computes(binary, Pair::max) && side < 2; ++side) {
    Nodes nodes;
    const auto [x, affine] = peel_scalars(patch, patch.input(side), nodes);
    if (x != patch.input(1 - side) || affine.shift != 0 || !(affine.scale > 0 && affine.scale < 1)) continue;
    absorb_all(patch, std::move(nodes));
    return leaky(x, affine.scale);
  }
  return {};
}

ValueIds recognize_hard_sigmoid(Patch& patch) {
  if (!current<Binary>(patch)) return {};
  Nodes nodes;
  const auto [clipped, outer] = peel_scalars(patch, patch.output(), nodes);
  const auto clip = patch.sole_producer<Unary>(clipped);
  if (!clip || !is_relu6(*clip.op) || !near(outer.scale, 1.0 / 6) || outer.shift != 0) return {};
  nodes.push_back(clip.node);
  Nodes inner_nodes;
  auto [x, inner] = peel_scalars(patch, clip.input(0), inner_nodes);
  // With any other shift, the two rounded sixths would not cancel exactly at the foot of the ramp.
  if (inner.shift == 0 || (inner.scale == 1 && inner.shift == 3)) {
    nodes.insert(nodes.end(), inner_nodes.begin(), inner_nodes.end());
  } else {
    x = clip.input(0);
    inner = {};
  }
  absorb_all(patch, std::move(nodes));
  return {ops::unary(patch, Single::hard_sigmoid, x, static_cast<float>(inner.scale / 6),
                     static_cast<float>(inner.shift / 6))};
}

ValueIds recognize_gated_activation(Patch& patch) {
  if (!current<Binary>(patch)) return {};
  Nodes nodes;
  const auto [core, outer] = peel_scalars(patch, patch.output(), nodes);
  const auto product = core == patch.output() ? current<Binary>(patch) : patch.sole_producer<Binary>(core);
  if (!computes(product, Pair::mul) || outer.shift != 0) return {};
  if (core != patch.output()) nodes.push_back(product.node);
  const ValueIds result = replace_gated(patch, outer.scale, product.input(0), product.input(1), nodes);
  return result.empty() ? replace_gated(patch, outer.scale, product.input(1), product.input(0), nodes) : result;
}

ValueIds recognize_layer_norm(Patch& patch) {
  const auto binary = current<Binary>(patch);
  if (computes(binary, Pair::div)) return replace_layer_norm(patch, patch.input(0), patch.input(1), {});
  for (size_t side = 0; computes(binary, Pair::mul) && side < 2; ++side) {
    const auto inverse = patch.sole_producer<Unary>(patch.input(side));
    if (computes(inverse, Single::reciprocal)) {
      return replace_layer_norm(patch, patch.input(1 - side), inverse.input(0), {inverse.node});
    }
  }
  return {};
}

ValueIds recognize_rms_norm(Patch& patch) {
  const auto binary = current<Binary>(patch);
  const bool divides = computes(binary, Pair::div);
  if (!divides && !computes(binary, Pair::mul)) return {};
  for (size_t side = divides ? 1 : 0; side < 2; ++side) {
    Nodes nodes;
    const ValueId squares = (divides ? under_root : under_inverse_root)(patch, patch.input(side), nodes);
    if (squares) return replace_rms_norm(patch, patch.input(1 - side), squares, std::move(nodes));
  }
  return divides ? ValueIds{} : scale_rms_norm(patch);
}

}  // namespace brink::simplification
