#include "graph/operators/integer_products.h"

#include <utility>

#include "base/numbers.h"
#include "graph/operators/build.h"
#include "ops/layers/conv.h"
#include "ops/movement/pad.h"
#include "ops/quantized/dynamic.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/quantized/quantized.h"

namespace brink::ops {
namespace {

bool holds_one(const Builder& b, ValueId value) {
  return b.shape(value).is_static() && b.shape(value).element_count() == 1;
}

/// A list of zero points is followed by so many axes.
ValueId centred(Builder& b, ValueId x, ValueId zero_points, size_t later_axes) {
  if (!zero_points) return cast(b, x, ElementType::i32);
  if (later_axes > 0 && b.rank(zero_points) == 1) {
    Ints axes = first_integers(later_axes + 1);
    axes.erase(axes.begin());
    zero_points = unsqueeze(b, zero_points, axes);
  }
  return sub(b, cast(b, x, ElementType::i32), cast(b, zero_points, ElementType::i32));
}

/// Zero points as a quantisation of scale 1, with one for each index along `axis` if there are several. Null unless
/// they are known.
QuantizationPtr known_zero_points(const Builder& b, ValueId zero_points, size_t axis) {
  if (!zero_points) return per_tensor(1);
  const Tensor* known = b.constant_value(zero_points);
  if (known == nullptr || known->size() == 0 || known->rank() > 1) return nullptr;
  return std::make_shared<const Quantization>(
      Quantization{std::vector<float>(known->size(), 1), to_integers(*known), axis});
}

/// Whether integer kernels can take the product: bytes with one zero point, times constant bytes.
bool suits_integer_kernels(const Builder& b, ValueId x, ValueId x_zero, ValueId weights) {
  const auto is_byte = [&](ValueId value) {
    return b.element(value) == ElementType::u8 || b.element(value) == ElementType::i8;
  };
  return is_byte(x) && is_byte(weights) && (!x_zero || holds_one(b, x_zero)) && b.constant_value(weights) != nullptr &&
         b.constant_value(weights)->size() > 0;
}

ValueId exact_sums(Builder& b, const Op& op, const ValueIds& factors, QuantizationPtr x, QuantizationPtr weights) {
  return b.emit(Quantized{op, {std::move(x), std::move(weights)}, per_tensor(1), ElementType::i32}, factors);
}

/// For a zero point that is found as the model runs: the product with no zero point, less what that adds to each sum.
ValueId exact_sums_less_zero(Builder& b, const Op& op, const ValueIds& factors, ValueId x_zero,
                             const QuantizationPtr& weights, const Ints& shape_of_one_sum) {
  const ValueId ones = b.constant(filled(b.element(factors[0]), shape_of_one_sum, 1));
  const ValueId weight_sums = exact_sums(b, op, {ones, factors[1]}, per_tensor(1), weights);
  return sub(b, exact_sums(b, op, factors, per_tensor(1), weights),
             mul(b, weight_sums, cast(b, x_zero, ElementType::i32)));
}

/// None if the pads depend on sizes that are open.
ValueId padded_exact_sums(Builder& b, Conv op, ValueId x, ValueId weights, ValueId x_zero,
                          const QuantizationPtr& filters) {
  if (b.shape(x).is_ranked()) op.window.check(b.shape(x));
  const auto window = op.window.with_given_pads(b.shape(x));
  if (!window) return {};
  op.window = *window;
  // Padding must add nothing to a sum, so it is done first, with the zero point.
  Ints pads;
  for (Ints* side : {&op.window.pads_before, &op.window.pads_after}) {
    const Ints spatial = std::exchange(*side, Ints(window->rank()));
    pads.resize(pads.size() + 2);
    pads.insert(pads.end(), spatial.begin(), spatial.end());
  }
  Ints one_window{1, checked_multiply(b.shape(weights)[1].value(), op.groups)};
  for (size_t axis = 0; axis < window->rank(); ++axis) one_window.push_back(window->span(axis));
  return exact_sums_less_zero(b, op, {b.emit(Pad{}, {x, integers(b, pads), x_zero}), weights}, x_zero, filters,
                              one_window);
}

}  // namespace

ValueIds spell_out_quantization(Builder& b, ValueId x) {
  using enum Binary::Function;
  const ValueId zero = scalar_like(b, x, 0);
  const ValueId low = binary(b, min, b.emit(Reduce{Reduce::Function::min, false}, {x}), zero);
  const ValueId high = binary(b, max, b.emit(Reduce{Reduce::Function::max, false}, {x}), zero);
  const ValueId step = binary(b, div, binary(b, sub, high, low), scalar_like(b, x, 255));
  const ValueId scale = where(b, binary(b, equal, high, low), scalar_like(b, x, 1), step);
  const ValueId zero_point = b.emit(QuantizeLinear{}, {binary(b, sub, zero, low), scale});
  return {b.emit(QuantizeLinear{}, {x, scale, zero_point}), scale, zero_point};
}

ValueId spell_out_product(Builder& b, const Op& op, const ValueIds& inputs) {
  const auto operand = [&](size_t index) { return index < inputs.size() ? inputs[index] : ValueId{}; };
  const ValueId x = inputs.at(IntegerProduct::kInput);
  const ValueId weights = inputs.at(IntegerProduct::kWeights);
  const ValueId x_zero = operand(IntegerProduct::kInputZero);
  const ValueId weight_zeros = operand(IntegerProduct::kWeightZeros);
  const auto* conv = op.as<Conv>();
  const QuantizationPtr channels = known_zero_points(b, weight_zeros, conv != nullptr ? 0 : 1);
  if (channels && suits_integer_kernels(b, x, x_zero, weights) && (conv != nullptr || b.rank(weights) == 2)) {
    if (auto zero = known_zero_points(b, x_zero, 0)) return exact_sums(b, op, {x, weights}, std::move(zero), channels);
    if (conv == nullptr)
      return exact_sums_less_zero(b, op, {x, weights}, x_zero, channels, {b.shape(weights)[0].value()});
    if (const ValueId sums = padded_exact_sums(b, *conv, x, weights, x_zero, channels)) return sums;
  }
  const bool has_row_zeros = conv == nullptr && x_zero && b.rank(x_zero) == 1 && b.rank(x) > 1;
  return b.emit(op, {centred(b, x, x_zero, has_row_zeros ? 1 : 0),
                     centred(b, weights, weight_zeros, conv != nullptr ? conv->window.rank() + 1 : 0)});
}

}  // namespace brink::ops
