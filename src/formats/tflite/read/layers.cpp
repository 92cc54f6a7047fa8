#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/tflite/read/node_reader.h"
#include "graph/operators/quantization.h"
#include "ops/layers/matmul.h"
#include "ops/layers/pool.h"
#include "ops/movement/reshape.h"
#include "ops/quantized/composite.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/reduction/softmax.h"

namespace brink::formats::tflite {
namespace {

using namespace ops;
using tf_ops::Call;
using B = Binary::Function;
using U = Unary::Function;

enum Activation : std::uint8_t { kNone, kRelu, kReluMinus1To1, kRelu6, kTanh, kSignBit };

/// Throws if the input is missing.
const TensorDef& input_tensor(const Call& n, size_t index) {
  n[index];
  return *NodeReader::operator_of(n).inputs[index];
}

Window window_of(const Call& n, size_t spatial_rank) {
  const auto per_axis = [&](std::string_view option) {
    Ints values;
    for (const char axis : std::string_view("dhw").substr(3 - spatial_rank)) {
      values.push_back(n.integer(std::string(option) + axis, 1));
    }
    return values;
  };
  Window window = Window::of(per_axis("kernel_"));
  window.strides = per_axis("stride_");
  window.dilations = per_axis("dilation_");
  const int64_t padding = n.integer("padding", 0);
  if (padding > 1) throw InvalidModel("there is no padding mode {}", padding);
  if (padding == 0) window.padding = Window::Padding::same_upper;
  return window;
}

/// `order` turns the weights into Conv's.
ValueIds convolution(Call& n, const Ints& order) {
  const size_t rank = order.size();
  const Ints& saved_sizes = input_tensor(n, 0).sizes;
  const ValueId y =
      tf_ops::convolve(n.b, to_channels_first(n.b, n[0], rank), transpose(n.b, n[1], order), n.optional(2),
                       window_of(n, rank - 2), saved_sizes.empty() ? 0 : saved_sizes.back());
  return {to_channels_last(n.b, y, rank)};
}

ValueIds transposed_convolution(Call& n, const Ints& order) {
  const size_t rank = order.size();
  const ValueId y = tf_ops::convolve_backwards(n.b, to_channels_first(n.b, n[2], rank), transpose(n.b, n[1], order),
                                               n.optional(3), window_of(n, rank - 2), slice(n.b, n[0], 0, 1, -1));
  return {to_channels_last(n.b, y, rank)};
}

ValueId pooled(Builder& b, const Op& op, ValueId x) {
  return to_channels_last(b, b.emit(op, {to_channels_first(b, x, 4)}), 4);
}

ValueIds fully_connected(Call& n) {
  Builder& b = n.b;
  if (n.flag("shuffled")) throw Unsupported("shuffled weights are not supported");
  const Shape& shape = b.shape(n[0]);
  const bool is_matrix = shape.is_ranked() && shape.rank() == 2 && !provably_different(shape[1], b.shape(n[1])[1]);
  ValueId x = n[0];
  if (!n.flag("keep_dims") && !is_matrix)
    x = reshape(b, x, joined_lists(b, {integers(b, {-1}), size_of_axis(b, n[1], 1)}));
  const ValueId y = b.emit(MatMul{.transpose_b = true}, {x, n[1]});
  return {n.optional(2) ? add(b, y, n[2]) : y};
}

bool is_complex(const Call& n) { return input_tensor(n, 0).stored_type == StoredType::complex64; }

ValueIds reshape_to(Call& n) {
  Builder& b = n.b;
  // The sizes were an option before they became an input, and then [0] stood for a scalar.
  const Ints stored = n.integers("shape");
  const bool has_input = n.optional(1) && (stored.empty() || input_tensor(n, 1).sizes.size() == 1);
  const ValueId sizes = has_input ? as_list(b, n[1]) : integers(b, stored == Ints{0} ? Ints{} : stored);
  return {reshape(b, n[0], is_complex(n) ? joined_lists(b, {sizes, integers(b, {2})}) : sizes)};
}

ValueIds squeeze_axes(Call& n) {
  Ints axes = n.integers("squeeze_dims");
  for (int64_t& axis : axes) axis -= axis < 0 && is_complex(n) ? 1 : 0;
  if (const Shape& shape = n.b.shape(n[0]); shape.is_ranked()) {
    // An axis may be named twice.
    for (int64_t& axis : axes) axis = static_cast<int64_t>(Axis(axis).in(shape.rank()));
    std::sort(axes.begin(), axes.end());
    axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  }
  return {axes.empty() ? n.b.emit(Squeeze{}, {n[0]}) : squeeze(n.b, n[0], axes)};
}

ValueIds softmax(Call& n) {
  const float beta = n.real("beta", 1);
  return n.b.emit_all(Softmax{}, {beta == 1 ? n[0] : mul(n.b, n[0], scalar_like(n.b, n[0], beta))});
}

ValueIds normalize_length(Call& n) { return {spell_out(n.b, Composite{Composite::Function::unit_length}, {n[0]})}; }

/// Early converters typed the signed bytes of hybrid weights as uint8, with no zero point.
bool holds_signed_bytes(const TensorDef& weights) {
  const auto is_zero = [](int64_t zero_point) { return zero_point == 0; };
  const Quantization* quantization = weights.quantization.get();
  return weights.element() == ElementType::u8 && quantization != nullptr &&
         std::all_of(quantization->zero_points.begin(), quantization->zero_points.end(), is_zero);
}

/// A constant is converted at once, since not every runtime that a model is written for wraps around in a cast.
ValueId as_signed_bytes(Builder& b, ValueId x) {
  const Tensor* stored = b.constant_value(x);
  return stored != nullptr ? b.constant(converted(*stored, ElementType::i8)) : cast(b, x, ElementType::i8);
}

/// Only the rows that are looked up are dequantised: the table is most of a text model.
ValueIds look_up_embeddings(Call& n) {
  Builder& b = n.b;
  const TensorDef& table = input_tensor(n, 1);
  const Quantization* quantization = table.quantization.get();
  if (!is_float(n.output_type("", ElementType::f32))) return {gather(b, n[1], n[0])};
  const ValueId rows = gather(b, holds_signed_bytes(table) ? as_signed_bytes(b, n[1]) : n[1], n[0]);
  if (quantization == nullptr || quantization->scales.size() == 1 || quantization->axis != 0) {
    return {dequantized(b, rows, table)};
  }
  Ints sizes(table.sizes.size(), 1);
  sizes[0] = table.sizes[0];
  const ValueId scales = gather(b, b.constant(Tensor::of(sizes, quantization->scales)), n[0]);
  const ValueId zeros = gather(b, b.constant(from_integers(ElementType::f32, sizes, quantization->zero_points)), n[0]);
  return {mul(b, sub(b, cast(b, rows, ElementType::f32), zeros), scales)};
}

constexpr tf_ops::Entry kLayerOps[] = {
    {"CONV_2D", [](Call& n) { return convolution(n, {0, 3, 1, 2}); }},
    {"DEPTHWISE_CONV_2D", [](Call& n) { return convolution(n, {3, 0, 1, 2}); }},
    {"CONV_3D", [](Call& n) { return convolution(n, {4, 3, 0, 1, 2}); }},
    {"TRANSPOSE_CONV", [](Call& n) { return transposed_convolution(n, {3, 0, 1, 2}); }},
    {"CONV_3D_TRANSPOSE", [](Call& n) { return transposed_convolution(n, {4, 3, 0, 1, 2}); }},
    {"MAX_POOL_2D", [](Call& n) { return ValueIds{pooled(n.b, MaxPool{window_of(n, 2)}, n[0])}; }},
    {"AVERAGE_POOL_2D", [](Call& n) { return ValueIds{pooled(n.b, AveragePool{window_of(n, 2)}, n[0])}; }},
    {"L2_POOL_2D",
     [](Call& n) {
       return ValueIds{unary(n.b, U::sqrt, pooled(n.b, AveragePool{window_of(n, 2)}, mul(n.b, n[0], n[0])))};
     }},
    {"FULLY_CONNECTED", fully_connected},
    {"CONCATENATION", [](Call& n) { return ValueIds{concat(n.b, n.inputs, n.integer("axis", 0))}; }},
    {"RESHAPE", reshape_to},
    {"SQUEEZE", squeeze_axes},
    {"SOFTMAX", softmax},
    {"L2_NORMALIZATION", normalize_length},
    {"PRELU", [](Call& n) { return ValueIds{binary(n.b, B::prelu, n[0], n[1])}; }},
    {"RELU_N1_TO_1", [](Call& n) { return ValueIds{unary(n.b, U::clip, n[0], -1, 1)}; }},
    {"RELU_0_TO_1", [](Call& n) { return ValueIds{unary(n.b, U::clip, n[0], 0, 1)}; }},
    {"HARD_SWISH", [](Call& n) { return ValueIds{unary(n.b, U::hard_swish, n[0])}; }},
    {"GELU", [](Call& n) { return ValueIds{unary(n.b, n.flag("approximate") ? U::gelu_tanh : U::gelu, n[0])}; }},
    {"EMBEDDING_LOOKUP", look_up_embeddings},
    {"DEQUANTIZE", [](Call& n) { return ValueIds{dequantized(n.b, n[0], input_tensor(n, 0))}; }},
    // Sparse tensors are made dense as they are read.
    {"DENSIFY", [](Call& n) { return ValueIds{n[0]}; }},
};

}  // namespace

tf_ops::Table layer_ops() { return kLayerOps; }

std::optional<std::pair<float, float>> activation_bounds(int64_t activation) {
  if (activation == kRelu) return std::pair(0.0F, HUGE_VALF);
  if (activation == kReluMinus1To1) return std::pair(-1.0F, 1.0F);
  return activation == kRelu6 ? std::optional(std::pair(0.0F, 6.0F)) : std::nullopt;
}

int64_t fused_activation(const OperatorDef& op) {
  const int64_t activation = op.option<int64_t>("activation", kNone);
  // The other kernels can only clamp their results, and pass over any other activation.
  const bool applies_any = op.name == "FULLY_CONNECTED" || op.name == "SVDF";
  return applies_any || (activation != kTanh && activation != kSignBit) ? activation : int64_t{kNone};
}

ValueId activated(Builder& b, ValueId x, int64_t activation) {
  if (activation == kNone) return x;
  if (activation == kRelu || activation == kTanh) return unary(b, activation == kRelu ? U::relu : U::tanh, x);
  const auto bounds = activation_bounds(activation);
  if (!bounds) throw Unsupported("the fused activation number {} is not supported", activation);
  return unary(b, U::clip, x, bounds->first, bounds->second);
}

ValueId dequantized(Builder& b, ValueId x, const TensorDef& tensor) {
  if (tensor.has_other_quantization) throw Unsupported("blockwise and custom quantisation are not supported");
  const Quantization* quantization = tensor.quantization.get();
  if (quantization == nullptr) return is_float(b.element(x)) ? cast(b, x, ElementType::f32) : x;
  const Ints sizes = quantization->scales.size() == 1 ? Ints{} : Ints{std::ssize(quantization->scales)};
  const DequantizeLinear op{.axis = static_cast<int64_t>(quantization->axis), .keeps_integers = false};
  return b.emit(op, {x, b.constant(Tensor::of(sizes, quantization->scales)),
                     b.constant(from_integers(b.element(x), sizes, quantization->zero_points))});
}

ValueId dequantized_weights(Builder& b, ValueId x, const TensorDef& tensor, const OperatorDef& op) {
  // TFLite's hybrid kernels take weights as signed, and never read a zero point. Where they refuse such weights
  // instead, the file's own numbers hold.
  const bool is_unsigned = tensor.element() == ElementType::u8 && !holds_signed_bytes(tensor);
  const bool is_refused = op.name == "FULLY_CONNECTED" || op.name == "BATCH_MATMUL" ||
                          (is_unsigned && (op.name == "DEPTHWISE_CONV_2D" || op.name == "TRANSPOSE_CONV"));
  if (is_refused || !tensor.quantization) {
    return dequantized(b, holds_signed_bytes(tensor) ? as_signed_bytes(b, x) : x, tensor);
  }
  Quantization symmetric = *tensor.quantization;
  std::fill(symmetric.zero_points.begin(), symmetric.zero_points.end(), 0);
  TensorDef weights = tensor;
  weights.quantization = std::make_shared<const Quantization>(std::move(symmetric));
  return dequantized(b, as_signed_bytes(b, x), weights);
}

}  // namespace brink::formats::tflite
