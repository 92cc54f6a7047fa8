// Rules that fold arithmetic with constants into weights and biases. Each is exact on paper, so each must also say when
// it would lose digits in floats, and then leaves the arithmetic as the model has it.
#include <algorithm>
#include <cmath>
#include <utility>

#include "base/whole_numbers.h"
#include "graph/operators/build.h"
#include "ops/core/elements.h"
#include "ops/indexing/gather.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/normalization.h"
#include "ops/movement/slice.h"
#include "transform/simplify/bias.h"
#include "transform/simplify/matching.h"
#include "transform/simplify/rules.h"
#include "transform/weights/narrow_weights.h"

namespace brink::simplification {
namespace {

using ops::Binary;
using Reals = std::vector<double>;

/// scales[c] * x + shifts[c], where c is the position along one axis.
struct ChannelAffine {
  ValueId x;
  Reals scales;
  Reals shifts;

  bool has_scale() const {
    return std::any_of(scales.begin(), scales.end(), [](double scale) { return scale != 1; });
  }
  bool has_shift() const {
    return std::any_of(shifts.begin(), shifts.end(), [](double shift) { return shift != 0; });
  }
};

/// Only in f32: narrower weights could overflow or lose most of their digits when scaled.
std::optional<ChannelAffine> channel_affine(const Patch& patch, const Match<Binary>& binary, Axis channel_axis) {
  constexpr int64_t kMostChannels = 1 << 20;
  const auto operands = with_constant(patch.graph(), binary);
  if (!operands || patch.element(operands->x) != ElementType::f32) return std::nullopt;
  const Shape& shape = patch.shape(operands->x);
  if (!shape.is_ranked() || shape.rank() == 0) return std::nullopt;
  const size_t axis = channel_axis.in(shape.rank());
  const int64_t channels = shape[axis].known().value_or(0);
  const Tensor& constant = operands->constant;
  const size_t lead = shape.rank() - constant.rank();
  const int64_t varying = axis >= lead ? constant.shape()[axis - lead] : 1;
  if (channels == 0 || channels > kMostChannels || constant.size() != varying) return std::nullopt;

  ChannelAffine result{operands->x, {}, {}};
  for (const double value : to_reals(constant)) {
    const auto affine = as_affine(*operands, value);
    if (!affine) return std::nullopt;
    result.scales.push_back(affine->scale);
    result.shifts.push_back(affine->shift);
  }
  result.scales.resize(channels, result.scales[0]);
  result.shifts.resize(channels, result.shifts[0]);
  return result;
}

/// The node on offer as a ChannelAffine of a T that nothing else reads.
template <class T>
std::optional<std::pair<Match<T>, ChannelAffine>> affine_after(const Patch& patch, Axis channel_axis) {
  const auto binary = current<Binary>(patch);
  const auto operands = with_constant(patch.graph(), binary);
  const auto producer = operands ? patch.sole_producer<T>(operands->x) : Match<T>{};
  auto affine = producer ? channel_affine(patch, binary, channel_axis) : std::nullopt;
  return affine && can_be_bias(affine->shifts) ? std::optional(std::pair(producer, *std::move(affine))) : std::nullopt;
}

/// Whether the weights of some output are whole numbers. An output's are a row of [rows, columns, taps], or a column.
bool has_whole_output(const Tensor& weights, bool by_column) {
  const ops::Lines lines(weights.shape(), 1);
  const float* values = weights.values<float>().data();
  for (int64_t output = 0; output < (by_column ? lines.length : lines.outer); ++output) {
    const auto weight_at = [&](int64_t k) {
      return by_column ? values[(k / lines.inner * lines.length + output) * lines.inner + k % lines.inner]
                       : values[output * lines.length * lines.inner + k];
    };
    if (has_whole_weights((by_column ? lines.outer : lines.length) * lines.inner, weight_at)) return true;
  }
  return false;
}

/// Whether scales can go into weights whose outputs are their columns, or their rows. Whole weights must stay exact.
bool can_scale(const Tensor& weights, bool outputs_are_columns, const Reals& scales) {
  const auto is_power_of_two = [](double scale) {
    int exponent = 0;
    return scale == 0 || std::abs(std::frexp(scale, &exponent)) == 0.5;
  };
  const auto smaller = [](double a, double b) { return std::abs(a) < std::abs(b); };
  if (!is_ordinary_scale(*std::max_element(scales.begin(), scales.end(), smaller))) return false;
  return std::all_of(scales.begin(), scales.end(), is_power_of_two) || !has_whole_output(weights, outputs_are_columns);
}

/// Weights as [groups, rows, columns, taps], with one factor for each group and row, or for each group and column.
Tensor scaled(const Tensor& weights, int64_t groups, bool by_column, const Reals& factors) {
  Tensor result(ElementType::f32, weights.shape());
  const ops::Lines lines(weights.shape(), 1);
  const float* source = weights.values<float>().data();
  float* target = result.values<float>().data();
  const int64_t runs = by_column ? lines.length : 1;
  const int64_t length = lines.length * lines.inner / runs;
  for (int64_t row = 0; row < lines.outer; ++row) {
    const double* own = &factors[by_column ? row / (lines.outer / groups) * lines.length : row];
    for (int64_t run = 0; run < runs; ++run, source += length, target += length) {
      const auto factor = static_cast<float>(own[run]);
      for (int64_t i = 0; i < length; ++i) target[i] = source[i] * factor;
    }
  }
  return result;
}

/// The elements of an optional input that has `count` of them, or `absent`. Nothing if they are not known.
std::optional<Reals> values_or(const Patch& patch, ValueId value, size_t count, double absent) {
  if (!value) return Reals(count, absent);
  const Tensor* constant = patch.constant_value(value);
  return constant != nullptr && std::cmp_equal(constant->size(), count) ? std::optional(to_reals(*constant))
                                                                        : std::nullopt;
}

ValueId list_of(Patch& patch, const Reals& values) {
  return patch.constant(from_reals(ElementType::f32, {std::ssize(values)}, values));
}

Reals applied(const ChannelAffine& affine, Reals values) {
  for (size_t c = 0; c < values.size(); ++c) values[c] = values[c] * affine.scales[c] + affine.shifts[c];
  return values;
}

/// Of weights that are about to be changed: they do not stay narrow.
Tensor as_floats(const Patch& patch, ValueId weights) {
  const auto encoded = encoded_value(patch.graph(), weights);
  return encoded ? encoded->decoded() : *patch.constant_value(weights);
}

template <class T>
ValueIds fold_into_convolution(Patch& patch) {
  const auto found = affine_after<T>(patch, 1);
  if (!found) return {};
  const auto& [conv, affine] = *found;
  const auto bias = values_or(patch, conv.input(2), affine.scales.size(), 0);
  ValueId weights = conv.input(1);
  if (!bias || (affine.has_shift() && !can_be_bias(*bias)) ||
      (affine.has_scale() && !is_weight(patch.graph(), weights)))
    return {};
  if (affine.has_scale()) {
    const bool by_column = std::is_same_v<T, ops::ConvTranspose>;
    const Tensor floats = as_floats(patch, weights);
    if (!can_scale(floats, by_column, affine.scales)) return {};
    weights = patch.constant(scaled(floats, conv.op->groups, by_column, affine.scales));
  }
  patch.absorb(*conv.node);
  const bool has_bias = conv.input(2) || affine.has_shift();
  return {
      patch.emit(*conv.op, {conv.input(0), weights, has_bias ? list_of(patch, applied(affine, *bias)) : ValueId{}})};
}

/// The Conv on offer, if its weights are known and its input has no other reader.
Match<ops::Conv> conv_with_own_input(const Patch& patch) {
  const auto conv = current<ops::Conv>(patch);
  if (!conv || patch.uses(conv.input(0)) != 1 || !patch.shape(conv.input(0)).is_ranked()) return {};
  return is_weight(patch.graph(), conv.input(1)) && patch.shape(conv.input(1)).element_count() != 0
             ? conv
             : Match<ops::Conv>{};
}

/// If `node` only reorders the channels of its input, which one each channel of its result is.
std::optional<Ints> channel_order(const Patch& patch, const Node& node) {
  const Inputs in = patch.graph().facts(node.inputs);
  const auto* gather = node.op.as<ops::Gather>();
  if ((gather == nullptr && !node.op.is<ops::Slice>()) || !in.all_ranked()) return std::nullopt;
  const Shape& shape = patch.shape(node.outputs[0]);
  if (shape != in.shape(0) || !shape[1].is_known()) return std::nullopt;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (node.op.carried_axis(in, 0, axis).has_value() == (axis == 1)) return std::nullopt;
  }
  const int64_t channels = shape[1].value();
  if (gather != nullptr) {
    auto order = gather->batch_axes == 0 ? in.integers(1) : std::nullopt;
    if (!order) return std::nullopt;
    for (int64_t& channel : *order) channel += channel < 0 ? channels : 0;
    return is_permutation(*order) ? order : std::nullopt;
  }
  const auto ranges = ops::Slice::ranges(in);
  if (!ranges || (*ranges)[1].step != -1) return std::nullopt;
  Ints order = first_integers(channels);
  std::reverse(order.begin(), order.end());
  return order;
}

}  // namespace

ValueIds expand_batch_norm(Patch& patch) {
  const auto norm = current<ops::BatchNorm>(patch);
  if (!norm || !patch.inputs().all_ranked()) return {};
  // The scale and the shift may not fit a type of 16 bits, even where the data and the result do.
  const ElementType type = patch.element(patch.input(0));
  const ElementType wide = type == ElementType::f64 ? type : ElementType::f32;
  const auto input = [&](size_t index) { return ops::cast(patch, patch.input(index), wide); };
  const ValueId variance = ops::add(patch, input(4), ops::scalar(patch, wide, norm.op->epsilon));
  const ValueId deviation = ops::unary(patch, ops::Unary::Function::sqrt, variance);
  const ValueId scale = ops::div(patch, input(1), deviation);
  Ints spatial_axes = first_integers(patch.rank(patch.input(0)) - 1);
  spatial_axes.erase(spatial_axes.begin());
  const auto per_channel = [&](ValueId list) { return ops::unsqueeze(patch, list, spatial_axes); };

  // One shift in place of two saves a step, but cancels digits where the mean is many deviations from zero.
  constexpr double kMostDeviations = 16;
  const Tensor* known = patch.constant_value(ops::div(patch, input(3), deviation));
  const Reals deviations = known != nullptr ? to_reals(*known) : Reals{HUGE_VAL};
  const bool is_near = std::ranges::all_of(deviations, [](double count) { return std::abs(count) <= kMostDeviations; });
  const ValueId x = input(0);
  const ValueId centered = is_near ? x : ops::sub(patch, x, per_channel(input(3)));
  const ValueId shift = is_near ? ops::sub(patch, input(2), ops::mul(patch, input(3), scale)) : input(2);
  const ValueId product = ops::mul(patch, centered, per_channel(scale));
  return {ops::cast(patch, ops::add(patch, product, per_channel(shift)), type)};
}

ValueIds fold_affine_after_conv(Patch& patch) {
  const ValueIds folded = fold_into_convolution<ops::Conv>(patch);
  return folded.empty() ? fold_into_convolution<ops::ConvTranspose>(patch) : folded;
}

// A MatMul's bias is an Add after it, so the pattern is either MatMul or MatMul + Add, and so is the result.
ValueIds fold_affine_after_matmul(Patch& patch) {
  const auto operands = with_constant(patch.graph(), current<Binary>(patch));
  if (!operands) return {};
  const auto add = patch.sole_producer<Binary>(operands->x);
  const auto added = computes(add, Binary::Function::add) ? with_constant(patch.graph(), add) : std::nullopt;
  const auto matmul = patch.sole_producer<ops::MatMul>(added ? added->x : operands->x);
  const Tensor* weights = matmul ? patch.constant_value(matmul.input(1)) : nullptr;
  if (weights == nullptr || weights->rank() != 2) return {};
  const auto affine = channel_affine(patch, current<Binary>(patch), -1);
  const auto bias = added ? channel_affine(patch, add, -1) : std::nullopt;
  if (!affine || (added ? !bias : !affine->has_scale())) return {};
  if (!can_be_bias(affine->shifts) || (bias && !can_be_bias(bias->shifts))) return {};

  ValueId product = matmul.node->outputs[0];
  const Origins own = patch.origins();
  if (affine->has_scale()) {
    // A copy of weights that are tied to others would cost more memory than the Mul costs time.
    if (patch.uses(matmul.input(1)) != 1 || !can_scale(*weights, !matmul.op->transpose_b, affine->scales)) return {};
    patch.absorb(*matmul.node);
    const ValueId folded = patch.constant(scaled(*weights, 1, !matmul.op->transpose_b, affine->scales));
    product = patch.emit(*matmul.op, {matmul.input(0), folded});
  }
  if (!bias && !affine->has_shift()) return {product};
  patch.set_origins(own);
  if (bias) patch.absorb(*add.node);
  return {ops::add(patch, product, list_of(patch, bias ? applied(*affine, bias->shifts) : affine->shifts))};
}

ValueIds fold_affine_after_layer_norm(Patch& patch) {
  const auto found = affine_after<ops::LayerNorm>(patch, -1);
  if (!found) return {};
  const auto& [norm, affine] = *found;
  const size_t rank = patch.rank(affine.x);
  const auto is_list = [&](ValueId value) {
    return !value || (patch.shape(value).is_ranked() && patch.rank(value) == 1);
  };
  if (norm.op->first_axis.in(rank) != rank - 1 || !is_list(norm.input(1)) || !is_list(norm.input(2))) return {};
  auto scale = values_or(patch, norm.input(1), affine.scales.size(), 1);
  const auto bias = values_or(patch, norm.input(2), affine.scales.size(), 0);
  if (!scale || !bias || !can_be_bias(*bias)) return {};
  for (size_t c = 0; c < scale->size(); ++c) (*scale)[c] *= affine.scales[c];
  patch.absorb(*norm.node);
  return {patch.emit(*norm.op, {norm.input(0), list_of(patch, *scale), list_of(patch, applied(affine, *bias))})};
}

// A shift never folds. What it takes off may be most of the input, whose digits would then cancel in the sum.
ValueIds fold_scale_before_conv(Patch& patch) {
  const auto conv = conv_with_own_input(patch);
  if (!conv) return {};
  const auto binary = patch.producer<Binary>(conv.input(0));
  const auto affine = channel_affine(patch, binary, 1);
  if (!affine || affine->has_shift() || !std::all_of(affine->scales.begin(), affine->scales.end(), is_ordinary_scale))
    return {};
  const Tensor weights = as_floats(patch, conv.input(1));
  if (!can_scale(weights, false, affine->scales)) return {};
  ValueIds inputs{affine->x, conv.input(1), conv.input(2)};
  if (affine->has_scale()) inputs[1] = patch.constant(scaled(weights, conv.op->groups, true, affine->scales));
  patch.absorb(*binary.node);
  return {patch.emit(*conv.op, std::move(inputs))};
}

// A shift may lie between the two, and is then reordered too.
ValueIds fold_channel_order_before_conv(Patch& patch) {
  const auto conv = conv_with_own_input(patch);
  if (!conv || conv.op->groups != 1) return {};
  const auto binary = patch.producer<Binary>(conv.input(0));
  const auto shift = channel_affine(patch, binary, 1);
  const ValueId reordered = shift ? shift->x : conv.input(0);
  const Node* reorder = patch.uses(reordered) == 1 ? patch.graph().producer(reordered) : nullptr;
  const auto order = reorder != nullptr ? channel_order(patch, *reorder) : std::nullopt;
  if (!order || (shift && shift->has_scale())) return {};

  const Ints places = inverse_permutation(*order);
  ValueId x = reorder->inputs[0];
  if (shift) {
    Ints shape(patch.rank(x), 1);
    shape[1] = std::ssize(places);
    const Origins own = patch.origins();
    patch.set_origins(binary.node->origins);
    x = ops::add(patch, x, patch.constant(from_reals(ElementType::f32, shape, permuted(shift->shifts, places))));
    patch.set_origins(own);
  }
  absorb_minor(patch, *reorder);
  const ValueId weights = patch.constant(ops::take_along(as_floats(patch, conv.input(1)), 1, places));
  return {patch.emit(*conv.op, {x, weights, conv.input(2)})};
}

}  // namespace brink::simplification
