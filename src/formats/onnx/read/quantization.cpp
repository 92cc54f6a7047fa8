#include <utility>

#include "formats/onnx/read/attention.h"
#include "formats/onnx/read/block_weights.h"
#include "formats/onnx/read/translations.h"
#include "graph/operators/integer_products.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/pool.h"
#include "ops/layers/recurrent.h"
#include "ops/movement/reshape.h"
#include "ops/quantized/dynamic.h"
#include "ops/quantized/quantize_linear.h"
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
  return n.emit(
      op, {first == 0 ? packed_input(n) : n.input(first), scale, scalar_if_single(n, n.optional_input(first + 2))});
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
  return n.element(x) == f32 ? n.emit_all(DynamicQuantize{}, {x}) : spell_out_quantization(n, x);
}

/// An IntegerProduct is for one zero point that is found as the model runs.
ValueId integer_product(NodeReader& n, const Op& op, ValueId x, ValueId weights, ValueId x_zero, ValueId weight_zeros) {
  const ValueIds inputs{x, weights, scalar_if_single(n, x_zero), scalar_if_single(n, weight_zeros)};
  const bool is_dynamic = x_zero && n.constant_value(x_zero) == nullptr && n.shape(inputs[2]) == Shape();
  const bool is_list = !weight_zeros || (n.shape(weight_zeros).is_ranked() && n.rank(inputs[3]) <= 1);
  return is_dynamic && is_list ? n.emit(IntegerProduct{op}, inputs) : spell_out_product(n, op, inputs);
}

ValueIds rescaled(NodeReader& n, ValueId sums, ValueId a_scale, ValueId b_scale, ValueId bias) {
  const ValueId y = mul(n, cast(n, sums, n.element(a_scale)), mul(n, a_scale, b_scale));
  return {bias ? add(n, y, bias) : y};
}

ValueIds dynamic_quantize_matmul(NodeReader& n) {
  const ValueIds a = quantize_dynamically(n, n.input(0));
  return rescaled(n, integer_product(n, MatMul{}, a[0], n.input(1), a[2], n.optional_input(3)), a[1], n.input(2),
                  n.optional_input(4));
}

ValueIds matmul_integer_to_float(NodeReader& n) {
  const ValueId sums = integer_product(n, MatMul{}, n.input(0), n.input(1), n.optional_input(4), n.optional_input(5));
  return rescaled(n, sums, n.input(2), n.input(3), n.optional_input(6));
}

ValueIds quantized_attention(NodeReader& n) {
  const ValueId sums = integer_product(n, MatMul{}, n.input(0), n.input(1), n.optional_input(6), n.optional_input(7));
  const ValueId projected = rescaled(n, sums, n.input(3), n.input(4), n.input(2))[0];
  return attend_to_projections(n, projected, n.optional_input(5), n.optional_input(8), {});
}

/// Inputs 2 to 6 are bytes: three tables, and the norm's scale and bias. Their scales start at 8, and zero points
/// at 13.
ValueIds quantized_embedding(NodeReader& n) {
  const auto reals = [&](size_t input, ValueId levels) {
    return n.emit(DequantizeLinear{}, {levels, as_scalar(n, n.input(input + 6)), as_scalar(n, n.input(input + 11))});
  };
  const auto look_up = [&](size_t table, ValueId indices) { return reals(table, gather(n, n.input(table), indices)); };
  return embed_and_normalize(n, {look_up, reals(5, n.input(5)), reals(6, n.input(6)), n.optional_input(7)});
}

ValueIds integer_operator(NodeReader& n, const Op& op) {
  return {integer_product(n, op, n.input(0), n.input(1), n.optional_input(2), n.optional_input(3))};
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
  table["ConvInteger"] = [](NodeReader& n) {
    return integer_operator(n, Conv{read_conv_window(n, n.input(1)), n.integer("group", 1)});
  };
  table["DequantizeLinear"] = table["com.microsoft.DequantizeLinear"] = dequantize_linear;
  table["DynamicQuantizeLinear"] = [](NodeReader& n) { return quantize_dynamically(n, n.input(0)); };
  table["MatMulInteger"] = [](NodeReader& n) { return integer_operator(n, MatMul{}); };
  table["QLinearConv"] = qlinear_conv;
  table["QLinearMatMul"] = qlinear_matmul;
  table["QuantizeLinear"] = table["com.microsoft.QuantizeLinear"] = quantize_linear;
  table["com.microsoft.DynamicQuantizeLSTM"] = dynamic_quantize_lstm;
  table["com.microsoft.DynamicQuantizeMatMul"] = dynamic_quantize_matmul;
  table["com.microsoft.MatMulIntegerToFloat"] = matmul_integer_to_float;
  table["com.microsoft.QAttention"] = quantized_attention;
  table["com.microsoft.QEmbedLayerNormalization"] = quantized_embedding;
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
