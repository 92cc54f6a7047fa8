#include <algorithm>

#include "base/numbers.h"
#include "formats/onnx/import/translations.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/quantize_linear.h"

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

ValueId centred(NodeReader& n, ValueId x, ValueId zero_point, ElementType type) {
  return zero_point ? sub(n, cast(n, x, type), cast(n, scalar_if_single(n, zero_point), type)) : cast(n, x, type);
}

/// The exact i32 product. Where it can, it uses the fast f32 kernels, on runs so short that no sum is rounded.
ValueId integer_product(NodeReader& n, ValueId a, ValueId b, ValueId a_zero, ValueId b_zero) {
  constexpr int64_t kExactRun = (1 << 24) / (255 * 255);
  constexpr int64_t kMostRuns = 64;
  a_zero = scalar_if_single(n, a_zero);
  if (a_zero && n.rank(a_zero) == 1) a_zero = unsqueeze(n, a_zero, {1});
  const int64_t depth = n.constant_value(b) != nullptr && n.rank(b) >= 2 ? n.shape(b)[n.rank(b) - 2].value() : 0;
  const ElementType type = depth > 0 && depth <= kExactRun * kMostRuns ? f32 : i32;
  a = centred(n, a, a_zero, type);
  b = centred(n, b, b_zero, type);
  if (depth <= kExactRun || type == i32) return cast(n, n.emit(MatMul{}, {a, b}), i32);
  ValueId total;
  for (int64_t start = 0; start < depth; start += kExactRun) {
    const int64_t end = start + kExactRun < depth ? start + kExactRun : INT64_MAX;
    const ValueId part = cast(n, n.emit(MatMul{}, {slice(n, a, -1, start, end), slice(n, b, -2, start, end)}), i32);
    total = total ? add(n, total, part) : part;
  }
  return total;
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
  const ValueId weights = n.input(1);
  ValueId weights_zero = scalar_if_single(n, n.optional_input(3));
  if (weights_zero && n.rank(weights_zero) == 1) weights_zero = lay_along(n, weights_zero, 0, n.rank(weights));
  return n.emit_all(Conv{read_conv_window(n, weights), n.integer("group", 1)},
                    {centred(n, n.input(0), n.optional_input(2), i32), centred(n, weights, weights_zero, i32)});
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
  if (const ValueId bias = dequantized_bias(n, 6)) y = add(n, y, bias);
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
  table["com.microsoft.DynamicQuantizeMatMul"] = dynamic_quantize_matmul;
  table["com.microsoft.MatMulIntegerToFloat"] = matmul_integer_to_float;
  table["com.microsoft.QGemm"] = qgemm;
  table["com.microsoft.QLinearAdd"] = table["com.microsoft.QLinearMul"] = [](NodeReader& n) {
    return requantized(n, binary(n, n.op() == "QLinearAdd" ? B::add : B::mul, dequantize(n, 0), dequantize(n, 3)), 6);
  };
  table["com.microsoft.QLinearConcat"] = qlinear_concat;
  table["com.microsoft.QLinearGlobalAveragePool"] = qlinear_global_average_pool;
  table["com.microsoft.QLinearLeakyRelu"] = [](NodeReader& n) {
    return requantized(n, unary(n, Unary::Function::leaky_relu, dequantize(n, 0), n.real("alpha", 0.01F)), 3);
  };
  table["com.microsoft.QLinearSigmoid"] = [](NodeReader& n) {
    return requantized(n, unary(n, Unary::Function::sigmoid, dequantize(n, 0)), 3);
  };
}

}  // namespace brink::formats::onnx
