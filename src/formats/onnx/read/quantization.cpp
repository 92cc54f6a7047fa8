#include <algorithm>
#include <utility>

#include "base/numbers.h"
#include "formats/common/composite/size_lists.h"
#include "formats/onnx/read/translations.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/pool.h"
#include "ops/layers/recurrent.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/quantized/quantized.h"
#include "ops/reduction/softmax.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;
using B = Binary::Function;

/// Exporters often store the scale or zero point of a whole tensor as a list of one.
ValueId scalar_if_single(NodeReader& n, ValueId value) {
  if (!value || !n.shape(value).is_static() || n.shape(value).element_count() != 1) return value;
  const Tensor* known = n.constant_value(value);
  return known != nullptr ? n.constant(known->reshaped({})) : as_scalar(n, value);
}

/// Takes the scale from input `first` of the node, and the zero point from the next.
ValueId quantize(NodeReader& n, ValueId x, size_t first, QuantizeLinear op) {
  const ValueId scale = scalar_if_single(n, n.input(first));
  const ValueId zero = scalar_if_single(n, n.optional_input(first + 1));
  if (zero) op.to = n.element(zero);
  if (zero && n.constant_value(zero) != nullptr && n.scope().context->tensors.is_widened(*n.constant_value(zero))) {
    throw Unsupported("brink reads 4-bit weights, but does not quantise to 4 bits");
  }
  if (n.shape(scale) == Shape()) op.block_size = 0;
  const ElementType type = n.integer("precision", 0) != 0 ? element_type(n.integer("precision")) : n.element(scale);
  return n.emit(op, {cast(n, x, type), cast(n, scale, type), zero});
}

/// Takes the integers from input `first` of the node, and the scale and zero point from the next two.
ValueId dequantize(NodeReader& n, size_t first, DequantizeLinear op = {}) {
  const ValueId scale = scalar_if_single(n, n.input(first + 1));
  if (n.shape(scale) == Shape()) op.block_size = 0;
  return n.emit(op, {n.input(first), scale, scalar_if_single(n, n.optional_input(first + 2))});
}

ValueIds quantize_linear(NodeReader& n) {
  // It concerns only 8-bit floats.
  n.ignore({"saturate"});
  const int64_t to = n.integer("output_dtype", 0);
  return {
      quantize(n, n.input(0), 1, {n.integer("axis", 1), n.integer("block_size", 0), to == 0 ? u8 : element_type(to)})};
}

ValueIds dequantize_linear(NodeReader& n) {
  const ValueId y = dequantize(n, 0, {n.integer("axis", 1), n.integer("block_size", 0)});
  const int64_t to = n.integer("output_dtype", 0);
  return {to == 0 ? y : cast(n, y, element_type(to))};
}

/// The u8 form of x, its scale and its zero point.
ValueIds quantize_dynamically(NodeReader& n, ValueId x) {
  const ValueId zero = scalar_like(n, x, 0);
  const ValueId low = binary(n, B::min, n.emit(Reduce{Reduce::Function::min, false}, {x}), zero);
  const ValueId high = binary(n, B::max, n.emit(Reduce{Reduce::Function::max, false}, {x}), zero);
  const ValueId step = div(n, sub(n, high, low), scalar_like(n, x, 255));
  const ValueId scale = where(n, binary(n, B::equal, high, low), scalar_like(n, x, 1), step);
  const ValueId zero_point = n.emit(QuantizeLinear{}, {sub(n, zero, low), scale});
  return {n.emit(QuantizeLinear{}, {x, scale, zero_point}), scale, zero_point};
}

ValueId centred(NodeReader& n, ValueId x, ValueId zero_point) {
  return zero_point ? sub(n, cast(n, x, i32), cast(n, scalar_if_single(n, zero_point), i32)) : cast(n, x, i32);
}

/// Zero points as a quantisation of scale 1, with one for each index along `axis` if there are several. Null unless
/// they are known.
QuantizationPtr known_zero_points(const NodeReader& n, ValueId zero_points, size_t axis) {
  if (!zero_points) return per_tensor(1);
  const Tensor* known = n.constant_value(zero_points);
  if (known == nullptr || known->size() == 0 || known->rank() > 1) return nullptr;
  return std::make_shared<const Quantization>(
      Quantization{std::vector<float>(known->size(), 1), to_integers(*known), axis});
}

/// Whether integer kernels can take the product: bytes with one zero point, times constant bytes.
bool suits_integer_kernels(const NodeReader& n, ValueId x, ValueId x_zero, ValueId weights) {
  const auto is_byte = [&](ValueId value) { return n.element(value) == u8 || n.element(value) == i8; };
  const bool has_one_zero = !x_zero || (n.shape(x_zero).is_static() && n.shape(x_zero).element_count() == 1);
  return is_byte(x) && is_byte(weights) && has_one_zero && n.constant_value(weights) != nullptr &&
         n.constant_value(weights)->size() > 0;
}

ValueId exact_sums(NodeReader& n, const Op& op, const ValueIds& factors, QuantizationPtr x, QuantizationPtr weights) {
  return n.emit(Quantized{op, {std::move(x), std::move(weights)}, per_tensor(1), i32}, factors);
}

/// For a zero point that is found as the model runs: the product with no zero point, less what that adds to each sum.
ValueId exact_sums_less_zero(NodeReader& n, const Op& op, const ValueIds& factors, ValueId x_zero,
                             const QuantizationPtr& weights, const Ints& shape_of_one_sum) {
  const ValueId ones = n.constant(filled(n.element(factors[0]), shape_of_one_sum, 1));
  const ValueId weight_sums = exact_sums(n, op, {ones, factors[1]}, per_tensor(1), weights);
  return sub(n, exact_sums(n, op, factors, per_tensor(1), weights),
             mul(n, weight_sums, cast(n, scalar_if_single(n, x_zero), i32)));
}

ValueId integer_product(NodeReader& n, ValueId a, ValueId b, ValueId a_zero, ValueId b_zero) {
  const QuantizationPtr columns = known_zero_points(n, b_zero, 1);
  if (columns && suits_integer_kernels(n, a, a_zero, b) && n.rank(b) == 2) {
    if (auto rows = known_zero_points(n, a_zero, 0)) return exact_sums(n, MatMul{}, {a, b}, std::move(rows), columns);
    return exact_sums_less_zero(n, MatMul{}, {a, b}, a_zero, columns, {n.shape(b)[0].value()});
  }
  a_zero = scalar_if_single(n, a_zero);
  if (a_zero && n.rank(a_zero) == 1 && n.rank(a) > 1) a_zero = unsqueeze(n, a_zero, {1});
  return n.emit(MatMul{}, {centred(n, a, a_zero), centred(n, b, b_zero)});
}

ValueIds rescaled(NodeReader& n, ValueId sums, ValueId a_scale, ValueId b_scale, ValueId bias) {
  const ValueId y = mul(n, cast(n, sums, n.element(a_scale)), mul(n, a_scale, b_scale));
  return {bias ? add(n, y, bias) : y};
}

ValueIds dynamic_quantize_matmul(NodeReader& n) {
  const ValueIds a = quantize_dynamically(n, n.input(0));
  return rescaled(n, integer_product(n, a[0], n.input(1), a[2], n.optional_input(3)), a[1], n.input(2),
                  n.optional_input(4));
}

ValueIds matmul_integer_to_float(NodeReader& n) {
  const ValueId sums = integer_product(n, n.input(0), n.input(1), n.optional_input(4), n.optional_input(5));
  return rescaled(n, sums, n.input(2), n.input(3), n.optional_input(6));
}

ValueIds conv_integer(NodeReader& n) {
  const ValueId x = n.input(0);
  const ValueId weights = n.input(1);
  const ValueId x_zero = scalar_if_single(n, n.optional_input(2));
  ValueId weights_zero = scalar_if_single(n, n.optional_input(3));
  Conv op{read_conv_window(n, weights), n.integer("group", 1)};
  if (const auto filters = known_zero_points(n, weights_zero, 0);
      filters && suits_integer_kernels(n, x, x_zero, weights)) {
    if (auto zero = known_zero_points(n, x_zero, 0)) return {exact_sums(n, op, {x, weights}, std::move(zero), filters)};
    if (n.shape(x).is_ranked()) op.window.check(n.shape(x));
    if (auto window = op.window.with_given_pads(n.shape(x))) {
      // Padding must add nothing to a sum, so it is done first, with the zero point.
      const Ints none(window->rank());
      const ValueId pads = joined_lists(n, {integers(n, {0, 0}), integers(n, std::exchange(window->pads_before, none)),
                                            integers(n, {0, 0}), integers(n, std::exchange(window->pads_after, none))});
      op.window = *window;
      Ints one_window{1, checked_multiply(n.shape(weights)[1].value(), op.groups)};
      for (size_t axis = 0; axis < none.size(); ++axis) one_window.push_back(window->span(axis));
      return {exact_sums_less_zero(n, op, {n.emit(Pad{}, {x, pads, x_zero}), weights}, x_zero, filters, one_window)};
    }
  }
  if (weights_zero && n.rank(weights_zero) == 1) weights_zero = lay_along(n, weights_zero, 0, n.rank(weights));
  return n.emit_all(op, {centred(n, x, x_zero), centred(n, weights, weights_zero)});
}

ValueId dequantized_bias(NodeReader& n, size_t index) {
  if (!n.optional_input(index)) return {};
  return n.emit(DequantizeLinear{0}, {n.input(index), scalar_if_single(n, mul(n, n.input(1), n.input(4)))});
}

ValueIds qlinear_conv(NodeReader& n) {
  const Conv op{read_conv_window(n, n.input(3)), n.integer("group", 1)};
  return {quantize(n, n.emit(op, {dequantize(n, 0), dequantize(n, 3, {0}), dequantized_bias(n, 8)}), 6, {})};
}

ValueIds qlinear_matmul(NodeReader& n) {
  // Products of 16-bit floats would round before the result is quantised.
  const ValueIds factors{cast(n, dequantize(n, 0, {-2}), f32), cast(n, dequantize(n, 3, {-1}), f32)};
  return {quantize(n, n.emit(MatMul{}, factors), 6, {-2})};
}

ValueIds qgemm(NodeReader& n) {
  const bool transpose_b = n.flag("transB");
  const ValueId a = n.flag("transA") ? transpose_matrices(n, dequantize(n, 0)) : dequantize(n, 0);
  ValueId y = n.emit(MatMul{transpose_b}, {a, dequantize(n, 3, {transpose_b ? 0 : 1})});
  // The bias broadcasts to the product, so it need not have an element for each of the weights' scales.
  if (const ValueId bias = n.optional_input(6)) y = add(n, y, rescaled(n, bias, n.input(1), n.input(4), {})[0]);
  y = scaled(n, y, n.real("alpha", 1));
  return {n.optional_input(7) ? quantize(n, y, 7, {}) : y};
}

/// ONNX Runtime's QLinear operators keep the type of their first input.
ValueIds requantized(NodeReader& n, ValueId y, size_t first) {
  return {quantize(n, y, first, {.to = n.element(n.input(0))})};
}

ValueIds qlinear_concat(NodeReader& n) {
  ValueIds parts;
  for (size_t first = 2; first < n.proto().inputs.size(); first += 3) parts.push_back(dequantize(n, first));
  return {quantize(n, concat(n, parts, n.integer("axis")), 0, {})};
}

ValueIds qlinear_global_average_pool(NodeReader& n) {
  n.require("channels_last", 0);
  const ValueId x = dequantize(n, 0);
  return requantized(n, n.emit(Reduce{Reduce::Function::mean}, {x, axes_from(n, x, 2)}), 3);
}

ValueIds qlinear_average_pool(NodeReader& n) {
  n.require("channels_last", 0);
  AveragePool op{pool_window(n)};
  // Unlike AveragePool, it counts what a window overhangs as padding too.
  if (n.flag("count_include_pad")) op = {with_overhang_as_padding(op.window), true};
  return requantized(n, n.emit(op, {dequantize(n, 0)}), 3);
}

/// It has an opset of its own, and before 13 runs over all axes from `axis` on.
ValueIds qlinear_softmax(NodeReader& n) {
  const ValueId x = dequantize(n, 0);
  const int64_t axis = n.integer("axis", -1);
  if (n.integer("opset") >= 13 || axis == -1) return requantized(n, n.emit(Softmax{axis}, {x}), 3);
  return requantized(n, reshape(n, n.emit(Softmax{}, {n.emit(Flatten{axis}, {x})}), shape_of(n, n.input(0))), 3);
}

/// Its weights are [directions, inputs, gates], with a scale for each direction, or for each direction and gate. Only
/// they are quantised here: the activations stay in float.
ValueIds dynamic_quantize_lstm(NodeReader& n) {
  constexpr size_t kFirstScale = 8;
  ValueIds inputs = n.inputs();
  inputs.resize(kFirstScale);
  for (size_t i = 0; i < 2; ++i) {
    const auto by_gate = [&](size_t index) {
      const ValueId values = cast(n, n.input(kFirstScale + 2 * i + index), f32);
      return unsqueeze(n, values, n.rank(values) == 1 ? Ints{1, 2} : Ints{1});
    };
    const ValueId weights = mul(n, sub(n, cast(n, n.input(1 + i), f32), by_gate(1)), by_gate(0));
    inputs[1 + i] = transpose(n, weights, {0, 2, 1});
  }
  return read_recurrent(n, Recurrent::Cell::lstm, std::move(inputs));
}

}  // namespace

void add_quantized(Translations& table) {
  table["ConvInteger"] = conv_integer;
  table["DequantizeLinear"] = table["com.microsoft.DequantizeLinear"] = dequantize_linear;
  table["DynamicQuantizeLinear"] = [](NodeReader& n) { return quantize_dynamically(n, n.input(0)); };
  table["MatMulInteger"] = [](NodeReader& n) -> ValueIds {
    return {integer_product(n, n.input(0), n.input(1), n.optional_input(2), n.optional_input(3))};
  };
  table["QLinearConv"] = qlinear_conv;
  table["QLinearMatMul"] = qlinear_matmul;
  table["QuantizeLinear"] = table["com.microsoft.QuantizeLinear"] = quantize_linear;
  table["com.microsoft.DynamicQuantizeLSTM"] = dynamic_quantize_lstm;
  table["com.microsoft.DynamicQuantizeMatMul"] = dynamic_quantize_matmul;
  table["com.microsoft.MatMulIntegerToFloat"] = matmul_integer_to_float;
  table["com.microsoft.QGemm"] = qgemm;
  table["com.microsoft.QLinearAdd"] = table["com.microsoft.QLinearMul"] = [](NodeReader& n) {
    return requantized(n, binary(n, n.op() == "QLinearAdd" ? B::add : B::mul, dequantize(n, 0), dequantize(n, 3)), 6);
  };
  table["com.microsoft.QLinearAveragePool"] = qlinear_average_pool;
  table["com.microsoft.QLinearConcat"] = qlinear_concat;
  table["com.microsoft.QLinearGlobalAveragePool"] = qlinear_global_average_pool;
  table["com.microsoft.QLinearLeakyRelu"] = [](NodeReader& n) {
    return requantized(n, unary(n, Unary::Function::leaky_relu, dequantize(n, 0), n.real("alpha", 0.01F)), 3);
  };
  table["com.microsoft.QLinearSigmoid"] = [](NodeReader& n) {
    return requantized(n, unary(n, Unary::Function::sigmoid, dequantize(n, 0)), 3);
  };
  table["com.microsoft.QLinearSoftmax"] = qlinear_softmax;
  table["com.microsoft.QLinearWhere"] = [](NodeReader& n) -> ValueIds {
    return {quantize(n, where(n, n.input(0), dequantize(n, 1), dequantize(n, 4)), 7, {})};
  };
}

}  // namespace brink::formats::onnx
