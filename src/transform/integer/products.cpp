// Conv, ConvTranspose and MatMul on integers. All the terms of one sum must share a scale, so weights may have one only
// for each output channel. The product first gives f32, which leaves it open: a scale for each channel goes into the
// weights' scales, a shift into the bias, and a clip into its range. The QuantizeLinear that follows, if there is one,
// closes it in results.cpp.
#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "graph/operators/quantization.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/movement/pad.h"
#include "ops/quantized/scale_limits.h"
#include "transform/integer/fusion.h"
#include "transform/simplify/matching.h"
#include "transform/simplify/padding.h"

namespace brink::integer {
namespace {

constexpr size_t kWeights = 1;
constexpr size_t kBias = 2;

/// The axis of a product's weights that runs along its output channels, if one does.
std::optional<size_t> output_channel_axis(const Op& op, const Shape& weights) {
  if (op.is<ops::Conv>()) return 0;
  if (const auto* conv = op.as<ops::ConvTranspose>())
    return conv->groups == 1 ? std::optional<size_t>(1) : std::nullopt;
  if (!weights.is_ranked() || weights.rank() < 2) return std::nullopt;
  return weights.rank() - (op.as<ops::MatMul>()->transpose_b ? 2 : 1);
}

/// Whether all the weights that one output sums have the same position along `axis`, and so one scale.
bool is_across_sums(const Op& op, const Shape& weights, size_t axis) {
  const auto* transposed = op.as<ops::ConvTranspose>();
  if (transposed == nullptr) return output_channel_axis(op, weights) == axis;
  // Its groups share the scales of the second axis. If it is depthwise, the first counts its outputs too.
  return axis == 1 || (axis == 0 && weights[0] == transposed->groups && weights[1] == 1);
}

/// Weights with each output channel multiplied by a factor. Null unless every scale stays positive and moderate.
ops::QuantizationPtr rescaled(Quantization weights, size_t axis, const std::vector<double>& factors) {
  weights.axis = axis;
  weights.scales.resize(factors.size(), weights.scales[0]);
  weights.zero_points.resize(factors.size(), weights.zero_points[0]);
  for (size_t i = 0; i < factors.size(); ++i) {
    float& scale = weights.scales[i];
    scale = static_cast<float>(scale * factors[i]);
    if (!std::isnormal(scale) || !ops::suits_integer_arithmetic(scale, true)) return nullptr;
  }
  return std::make_shared<const Quantization>(std::move(weights));
}

/// An output channel of a depthwise convolution reads one input channel, so its weights can take over that one's scale.
bool move_input_scales_to_weights(ops::Quantized& op, const Shape& weights) {
  const auto* conv = op.op.as<ops::Conv>();
  const Quantization& x = *op.inputs[0];
  if (conv == nullptr || x.axis != 1 || conv->groups != std::ssize(x.scales) || !ops::has_one_zero_point(x))
    return false;
  std::vector<double> factors(weights[0].value());
  for (size_t i = 0; i < factors.size(); ++i) factors[i] = x.scales[i * x.scales.size() / factors.size()];
  op.inputs = {ops::per_tensor(1, x.zero_points[0]), rescaled(*op.inputs[kWeights], 0, factors)};
  return op.inputs[kWeights] != nullptr;
}

/// Gives the product a bias. One that is stored in i32 stays so. False if it is not known ahead of time.
bool set_bias(Patch& patch, ValueId bias, ops::Quantized& op, ValueIds& inputs) {
  const Tensor reals = known_reals(patch.graph(), bias);
  if (!reals) return false;
  const Dequantized stored = dequantized_from(patch.graph(), bias);
  const bool keeps_integers = stored && patch.element(stored.integers) == ElementType::i32 &&
                              ops::has_one_zero_point(*stored.quantization) && stored.quantization->zero_points[0] == 0;
  op.inputs.resize(kBias);
  inputs.resize(kBias);
  op.inputs.push_back(keeps_integers ? stored.quantization : nullptr);
  inputs.push_back(keeps_integers ? stored.integers : patch.constant(reals));
  return true;
}

/// The product that gives `value` in f32, if nothing else reads that.
Match<ops::Quantized> open_product(const Patch& patch, ValueId value) {
  const auto product = patch.sole_producer<ops::Quantized>(value);
  return product && !product.op->output ? product : Match<ops::Quantized>{};
}

/// scales[c] * y + shifts[c], for each output channel c.
struct ChannelMap {
  std::vector<double> scales;
  std::vector<double> shifts;
};

/// What the Binary on offer does to its input `side`, whose channels run along `axis`.
std::optional<ChannelMap> channel_map(const Patch& patch, size_t side, size_t axis) {
  constexpr int64_t kMostChannels = 1 << 20;
  const Shape& shape = patch.shape(patch.input(side));
  const Shape& other = patch.shape(patch.input(1 - side));
  const int64_t channels = shape[axis].known().value_or(0);
  if (channels == 0 || channels > kMostChannels || !other.is_static() || patch.shape(patch.output()) != shape) {
    return std::nullopt;
  }
  const size_t lead = shape.rank() - other.rank();
  if (other.element_count() != (axis >= lead ? other[axis - lead] : Dim(1))) return std::nullopt;
  const simplification::WithConstant binary{patch.node().op.as<ops::Binary>()->function, patch.input(side),
                                            known_reals(patch.graph(), patch.input(1 - side)), side == 1};
  if (!binary.constant) return std::nullopt;
  ChannelMap result;
  for (int64_t c = 0; c < channels; ++c) {
    const auto affine = simplification::as_affine(binary, real_at(binary.constant, c % binary.constant.size()));
    if (!affine) return std::nullopt;
    result.scales.push_back(affine->scale);
    result.shifts.push_back(affine->shift);
  }
  return result;
}

/// Changes the product's weights' scales and its bias, so that it also applies `map`.
bool apply_map(Patch& patch, const ChannelMap& map, ops::Quantized& op, ValueIds& inputs) {
  const auto is_all = [](const std::vector<double>& values, double wanted) {
    return std::all_of(values.begin(), values.end(), [&](double value) { return value == wanted; });
  };
  // A positive scale passes through a Relu, and nothing else passes through any clamp.
  const bool has_shift = !is_all(map.shifts, 0);
  if (op.highest != HUGE_VAL || (op.lowest != -HUGE_VAL && (op.lowest != 0 || has_shift))) return false;
  if (!is_all(map.scales, 1)) {
    const auto axis = output_channel_axis(op.op, patch.shape(inputs[kWeights]));
    if (!axis || patch.constant_value(inputs[kWeights]) == nullptr) return false;
    op.inputs[kWeights] = rescaled(*op.inputs[kWeights], *axis, map.scales);
    if (!op.inputs[kWeights]) return false;
  }
  inputs.resize(kBias + 1);
  if (!inputs[kBias] && !has_shift) return true;
  std::vector<double> bias = map.shifts;
  if (inputs[kBias]) {
    const Tensor* stored = patch.constant_value(inputs[kBias]);
    if (stored == nullptr || stored->size() != std::ssize(bias)) return false;
    const Quantization* quantization = op.input(kBias);
    const auto old = to_reals(quantization != nullptr ? ops::dequantized(*stored, *quantization) : *stored);
    for (size_t c = 0; c < bias.size(); ++c) bias[c] += old[c] * map.scales[c];
  }
  return set_bias(patch, patch.constant(from_reals(ElementType::f32, {std::ssize(bias)}, bias)), op, inputs);
}

ValueIds fuse_affine_on_side(Patch& patch, size_t side) {
  const auto product = open_product(patch, patch.input(side));
  if (!product || !patch.inputs().all_ranked() || patch.rank(product.input(kWeights)) < 2) return {};
  const size_t axis = product.op->op.is<ops::MatMul>() ? patch.rank(patch.input(side)) - 1 : 1;
  const auto map = channel_map(patch, side, axis);
  if (!map) return {};

  ops::Quantized op = *product.op;
  ValueIds inputs = product.node->inputs;
  const ValueId operand = patch.input(1 - side);
  const bool is_plain_bias = patch.node().op == Op(ops::Binary{ops::Binary::Function::add}) && !product.input(kBias) &&
                             patch.shape(operand) == Shape{std::ssize(map->shifts)} &&
                             op.range() == std::pair(-HUGE_VAL, HUGE_VAL);
  if (!(is_plain_bias ? set_bias(patch, operand, op, inputs) : apply_map(patch, *map, op, inputs))) return {};
  if (!inputs.back()) inputs.pop_back();
  patch.set_origins(joined(product.node->origins, origins_with_operands(patch, patch.node())));
  return {patch.emit(op, std::move(inputs))};
}

}  // namespace

ValueIds fuse_product(Patch& patch) {
  const Op& inner = patch.node().op;
  if (inner.quantization_role().kind != QuantizationRole::Kind::product) return {};
  const Dequantized x = dequantized_from(patch.graph(), patch.input(0));
  const Dequantized w = dequantized_from(patch.graph(), patch.input(kWeights));
  if (!x || !w || !is_short_integer(patch.element(x.integers)) || !is_short_integer(patch.element(w.integers)))
    return {};
  const Shape& weights = patch.shape(w.integers);
  if (patch.constant_value(w.integers) == nullptr && !(inner.is<ops::MatMul>() && w.is_per_tensor())) return {};
  if (!w.is_per_tensor() && !is_across_sums(inner, weights, w.quantization->axis)) return {};

  ops::Quantized op{.op = inner, .inputs = {x.quantization, w.quantization}, .output = nullptr};
  ValueIds inputs{x.integers, w.integers};
  if (!x.is_per_tensor() && !move_input_scales_to_weights(op, weights)) return {};
  if (patch.input(kBias) && !set_bias(patch, patch.input(kBias), op, inputs)) return {};
  patch.set_origins(origins_with_operands(patch, patch.node()));
  return {patch.emit(op, std::move(inputs))};
}

ValueIds fuse_affine_after_product(Patch& patch) {
  if (!patch.node().op.is<ops::Binary>()) return {};
  const ValueIds fused = fuse_affine_on_side(patch, 0);
  return fused.empty() ? fuse_affine_on_side(patch, 1) : fused;
}

ValueIds fuse_clip_after_product(Patch& patch) {
  const auto bounds = clip_bounds(patch.node().op);
  const auto product = bounds ? open_product(patch, patch.input(0)) : Match<ops::Quantized>{};
  if (!product) return {};
  ops::Quantized op = *product.op;
  op.lowest = std::clamp(op.lowest, bounds->first, bounds->second);
  op.highest = std::clamp(op.highest, bounds->first, bounds->second);
  patch.set_origins(joined(product.node->origins, patch.origins()));
  return {patch.emit(op, product.node->inputs)};
}

ValueIds fuse_pad(Patch& patch) {
  const auto* op = patch.node().op.as<ops::Quantized>();
  const auto pad = op != nullptr ? patch.producer<ops::Pad>(patch.input(0)) : Match<ops::Pad>{};
  if (!pad || op->input(0) == nullptr || !ops::has_one_zero_point(*op->input(0))) return {};
  const auto inner = simplification::with_pad_taken_in(patch.graph(), op->op, *pad.node, op->input(0)->zero_points[0]);
  if (!inner) return {};
  if (patch.uses(patch.input(0)) == 1) patch.set_origins(joined(patch.origins(), pad.node->origins));
  ValueIds inputs = patch.node().inputs;
  inputs[0] = pad.input(0);
  return {ops::emit_quantized(patch, op->around(*inner), std::move(inputs))};
}

}  // namespace brink::integer
