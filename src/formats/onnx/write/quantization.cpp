// Forms of QDQ that come through ONNX Runtime's default optimiser with their results.
#include <algorithm>
#include <cstdlib>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/composite/helpers.h"
#include "formats/onnx/write/legalize.h"
#include "formats/onnx/write/rewrites.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/integer_products.h"
#include "graph/operators/nibbles.h"
#include "graph/operators/quantization.h"
#include "graph/rewrite.h"
#include "ops/core/elements.h"
#include "ops/layers/matmul.h"
#include "ops/quantized/dynamic.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/quantized/quantized.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;
using B = Binary::Function;
using U = Unary::Function;

/// The constant bytes behind a value, with what they stand for.
struct StoredBytes {
  Tensor levels;
  Quantization quantization;
};

std::optional<StoredBytes> stored_bytes(const Graph& graph, const Node* node) {
  if (node == nullptr || !node->op.is<DequantizeLinear>()) return std::nullopt;
  const Tensor* levels = graph.constant(node->inputs[0]);
  const QuantizationPtr quantization = quantization_of(graph, *node);
  if (levels == nullptr || size_of(levels->type()) != 1 || !quantization) return std::nullopt;
  return StoredBytes{*levels, *quantization};
}

ValueId dequantize_bytes(Builder& b, const StoredBytes& stored) {
  return dequantize(b, b.constant(stored.levels), std::make_shared<const Quantization>(stored.quantization));
}

/// ONNX Runtime fuses a MatMul with a matrix of dequantised bytes into a kernel that rounds the other operand to 8 bits
/// too. Unless it is bytes already, the weights get a batch axis, or are transposed for a Gemm.
Replacement legalize_product(Builder& b, const MatMul& op, const ValueIds& in) {
  auto weights = stored_bytes(b.graph(), b.graph().producer(in[1]));
  if (!weights || weights->levels.rank() != 2 || !b.shape(in[0]).is_ranked() || b.rank(in[0]) < 2) return std::nullopt;
  const Node* source = b.graph().producer(in[0]);
  const bool takes_bytes = source != nullptr && source->op.is<DequantizeLinear>() && b.element(source->inputs[0]) == u8;
  const bool is_matrix = b.rank(in[0]) == 2;
  if (op.transpose_b ? is_matrix : takes_bytes) return std::nullopt;
  size_t& axis = weights->quantization.axis;
  if (op.transpose_b || is_matrix) {
    weights->levels = transposed(weights->levels, {1, 0});
    axis = axis == 0 ? 1 : 0;
  } else {
    weights->levels = weights->levels.reshaped({1, weights->levels.shape()[0], weights->levels.shape()[1]});
    ++axis;
  }
  return b.emit_all(MatMul{.transpose_b = is_matrix}, {in[0], dequantize_bytes(b, *weights)});
}

/// ONNX Runtime has a kernel for weights in blocks only if the terms run down the rows. It rounds the other operand to
/// 8 bits, so the weights are transposed for it only where that is allowed.
Replacement legalize_block_product(Builder& b, const MatMul& op, const ValueIds& in) {
  const Node* node = op.transpose_b && op.rounding_block > 0 ? b.graph().producer(in[1]) : nullptr;
  const auto* blocks = node != nullptr ? node->op.as<DequantizeLinear>() : nullptr;
  if (blocks == nullptr || b.rank(in[1]) != 2 || blocks->axis.in(2) != 1) return std::nullopt;
  ValueIds parts;
  for (const ValueId input : node->inputs) {
    if (!input) continue;
    const auto part = stored_levels(b.graph(), input);
    if (!part || b.rank(input) != 2) return std::nullopt;
    const Tensor turned = transposed(part->unpacked(), {1, 0});
    parts.push_back(emit_levels(b, part->nibbles ? in_nibbles(turned) : StoredLevels{turned}));
  }
  return b.emit_all(MatMul{}, {in[0], b.emit(DequantizeLinear{0, blocks->block_size}, parts)});
}

/// The zero points of ONNX have the type of the integers.
Replacement legalize_block_zero_points(Builder& b, const DequantizeLinear& op, const ValueIds& in) {
  if (!at(in, 2)) return std::nullopt;
  if (is_float(b.element(in[2]))) {
    const auto axis = static_cast<int64_t>(op.axis.in(b.rank(in[0])));
    Ints blocks = first_integers(b.shape(in[0])[axis].value());
    for (int64_t& block : blocks) block /= op.block_size;
    const auto spread = [&](ValueId x) { return gather(b, cast(b, x, f32), integers(b, blocks), axis); };
    const ValueId levels = b.emit(DequantizeLinear{}, {in[0], scalar(b, f32, 1)});
    return ValueIds{cast(b, mul(b, sub(b, levels, spread(in[2])), spread(in[1])), b.element(in[1]))};
  }
  const auto levels = stored_levels(b.graph(), in[0]);
  const auto zero_points = stored_levels(b.graph(), in[2]);
  if (!levels || !levels->nibbles || (zero_points && zero_points->nibbles)) return std::nullopt;
  if (!zero_points) return b.emit_all(op, {b.constant(levels->unpacked()), in[1], in[2]});
  return b.emit_all(op, {in[0], in[1], emit_levels(b, in_nibbles(zero_points->stored))});
}

/// A scale or a zero point in `type`, laid out to broadcast against x.
ValueId parameter_for(Builder& b, ValueId x, ValueId parameter, Axis axis, int64_t block_size, ElementType type) {
  parameter = cast(b, parameter, type);
  if (b.shape(parameter).element_count() == 1) return as_scalar(b, parameter);
  if (block_size != 0) throw Unsupported("ONNX Runtime has no quantisation in blocks for these types");
  return lay_along(b, parameter, axis.in(b.rank(x)), b.rank(x));
}

Replacement legalize_quantize(Builder& b, const QuantizeLinear& op, ValueIds in) {
  const auto parameter = [&](size_t index, ElementType type) {
    return parameter_for(b, in[0], in[index], op.axis, op.block_size, type);
  };
  if (b.element(in[0]) != f32 || b.element(in[1]) != f32) {
    for (const size_t index : {0, 1}) in[index] = cast(b, in[index], f32);
    return b.emit_all(op, in);
  }
  if (size_of(op.to) > sizeof(std::int16_t)) {
    ValueId levels = cast(b, unary(b, U::round, div(b, in[0], parameter(1, f32))), f64);
    if (at(in, 2)) levels = add(b, levels, parameter(2, f64));
    levels = binary(b, B::max, levels, scalar(b, f64, lowest_level(op.to)));
    return ValueIds{cast(b, binary(b, B::min, levels, scalar(b, f64, highest_level(op.to))), op.to)};
  }
  if (at(in, 2) || op.to == u8) return std::nullopt;
  return b.emit_all(op, {in[0], in[1], b.constant(Tensor(op.to, b.shape(in[1]).sizes()))});
}

/// ONNX Runtime dequantises i32 only as a bias: constant, and with no zero point.
Replacement legalize_dequantize(Builder& b, const DequantizeLinear& op, ValueIds in) {
  if (Replacement result = legalize_block_zero_points(b, op, in)) return result;
  const ElementType from = b.element(in[0]);
  const ElementType to = b.element(in[1]);
  const Tensor* zero = at(in, 2) ? b.constant_value(in[2]) : nullptr;
  const bool is_bias = from == i32 && b.constant_value(in[0]) != nullptr &&
                       (!at(in, 2) || (zero != nullptr && to_integers(*zero) == Ints(zero->size())));
  if (size_of(from) > sizeof(std::int16_t) ? !is_bias : to == f64) {
    const auto parameter = [&](size_t index) {
      return parameter_for(b, in[0], in[index], op.axis, op.block_size, f64);
    };
    const ValueId levels = cast(b, in[0], f64);
    return ValueIds{cast(b, mul(b, at(in, 2) ? sub(b, levels, parameter(2)) : levels, parameter(1)), to)};
  }
  if (to != f32 && to != f16) {
    in[1] = cast(b, in[1], f32);
    return ValueIds{cast(b, b.emit(op, in), to)};
  }
  // Without a zero point, some releases take the integers for u8 when they move the node.
  if (at(in, 2) || from == u8 || is_bias || op.block_size != 0 || !b.shape(in[1]).is_static()) return std::nullopt;
  return b.emit_all(op, {in[0], in[1], b.constant(Tensor(from, b.shape(in[1]).sizes()))});
}

constexpr int64_t kUnsignedOffset = 128;

Quantization for_unsigned(Quantization quantization) {
  for (int64_t& zero_point : quantization.zero_points) zero_point += kUnsignedOffset;
  return quantization;
}

/// Without VNNI, ONNX Runtime adds two products of u8 and i8 in 16 bits, which holds them for weights of 7 bits.
bool may_saturate(const Tensor& weights) {
  const auto is_large = [](std::int8_t level) { return std::abs(level) > kUnsignedOffset / 2; };
  return weights.type() == i8 &&
         std::any_of(weights.values<std::int8_t>().begin(), weights.values<std::int8_t>().end(), is_large);
}

Tensor as_unsigned(const Tensor& weights) {
  Tensor levels(u8, weights.shape());
  map_elements<int64_t>(weights, levels, [](int64_t level) { return level + kUnsignedOffset; });
  return levels;
}

Replacement legalize_exact_sums(Builder& b, Quantized op, ValueIds in) {
  const Tensor* weights = at(in, 1) ? b.constant_value(in[1]) : nullptr;
  if (weights == nullptr || op.input(1) == nullptr || !may_saturate(*weights)) return std::nullopt;
  op.inputs[1] = std::make_shared<const Quantization>(for_unsigned(*op.inputs[1]));
  in[1] = b.constant(as_unsigned(*weights));
  return b.emit_all(op, in);
}

/// ONNX Runtime makes one step of a product that is written as its quantiser does. It convolves only unsigned bytes.
Replacement legalize_integer_product(Builder& b, const IntegerProduct& op, ValueIds in) {
  in.resize(IntegerProduct::kWeightZeros + 1);
  ValueId& zero_points = in[IntegerProduct::kWeightZeros];
  const Tensor* weights = b.constant_value(in[1]);
  if (weights == nullptr || b.element(in[0]) != u8 || (zero_points && b.constant_value(zero_points) == nullptr))
    return ValueIds{spell_out_product(b, op.op, in)};
  if (op.op.is<MatMul>() ? !may_saturate(*weights) : weights->type() == u8) return std::nullopt;
  in[1] = b.constant(as_unsigned(*weights));
  zero_points = b.constant(as_unsigned(zero_points ? *b.constant_value(zero_points) : Tensor(i8, {})));
  return b.emit_all(op, in);
}

/// Null unless the node dequantises an activation of that type with one constant scale.
QuantizationPtr activation_of(const Graph& graph, const Node& node, ElementType type) {
  if (!node.op.is<DequantizeLinear>() || graph.element(node.inputs[0]) != type ||
      graph.constant(node.inputs[0]) != nullptr) {
    return nullptr;
  }
  QuantizationPtr quantization = quantization_of(graph, node);
  return quantization && quantization->scales.size() == 1 ? quantization : nullptr;
}

/// `is_strict` leaves no i8 activation to be dequantised for anything but a conversion to u8.
ValueIds dequantize_unsigned(Patch& patch, bool is_strict) {
  if (auto stored = stored_bytes(patch.graph(), &patch.node()); stored && may_saturate(stored->levels)) {
    return {dequantize_bytes(patch, {as_unsigned(stored->levels), for_unsigned(stored->quantization)})};
  }
  const QuantizationPtr own = activation_of(patch.graph(), patch.node(), i8);
  if (!own) return {};
  const auto pair = patch.sole_producer<QuantizeLinear>(patch.input(0));
  const bool is_pair = pair && same_quantization(quantization_of(patch.graph(), *pair.node), own);
  if (!is_pair && !is_strict) return {};
  if (is_pair) patch.set_origins(pair.node->origins);
  const auto shifted = std::make_shared<const Quantization>(for_unsigned(*own));
  const ValueId reals = is_pair ? pair.input(0) : dequantize(patch, patch.input(0), own);
  return {dequantize(patch, quantize(patch, reals, shifted, u8), shifted)};
}

Graph with_unsigned(Graph graph, bool is_strict) {
  const auto in_body = [&](const Body& body) { return std::make_shared<const Graph>(with_unsigned(*body, is_strict)); };
  const Rule rules[] = {[&](Patch& patch) {
    const Node& node = patch.node();
    if (const auto* loop = node.op.as<Loop>())
      return patch.emit_all(Loop{in_body(loop->body), loop->carried}, node.inputs);
    const auto* branch = node.op.as<If>();
    if (branch == nullptr) return dequantize_unsigned(patch, is_strict);
    return patch.emit_all(If{in_body(branch->then_body), in_body(branch->else_body)}, node.inputs);
  }};
  return rewrite(std::move(graph), rules, {.fold_constants = false, .most_rounds = 1});
}

/// What the 8-bit activations of a graph and its bodies are like.
struct ByteActivations {
  bool has_any = false;
  bool has_signed = false;
  bool has_zero_point = false;

  void survey(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      for (const Graph* body : bodies_of(node.op)) survey(*body);
      for (const ElementType type : {u8, i8}) {
        const QuantizationPtr own = activation_of(graph, node, type);
        if (!own) continue;
        has_any = true;
        has_signed |= type == i8;
        has_zero_point |= own->zero_points[0] != 0;
      }
    }
  }
};

}  // namespace

Replacement legalize_quantized(Builder& b, const Op& op, const ValueIds& in) {
  if (const auto* conversion = op.as<QuantizeLinear>()) return legalize_quantize(b, *conversion, in);
  if (const auto* conversion = op.as<DequantizeLinear>()) return legalize_dequantize(b, *conversion, in);
  if (const auto* wrapper = op.as<Quantized>()) return legalize_exact_sums(b, *wrapper, in);
  if (const auto* sums = op.as<IntegerProduct>()) return legalize_integer_product(b, *sums, in);
  const auto* product = op.as<MatMul>();
  if (product == nullptr) return std::nullopt;
  const Replacement in_blocks = legalize_block_product(b, *product, in);
  return in_blocks ? in_blocks : legalize_product(b, *product, in);
}

std::optional<Graph> with_unsigned_bytes(const Graph& graph, int64_t opset) {
  const bool is_strict = opset >= 21;
  ByteActivations bytes;
  bytes.survey(graph);
  const bool stays_symmetric = bytes.has_signed && !bytes.has_zero_point && !is_strict;
  return bytes.has_any && !stays_symmetric ? std::optional(with_unsigned(graph, is_strict)) : std::nullopt;
}

}  // namespace brink::formats::onnx
