#include "ops/quantized/quantization.h"

#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "base/numbers.h"
#include "formats/ir/write/arithmetic.h"
#include "formats/ir/write/network_writer.h"
#include "graph/operators/nibbles.h"
#include "graph/operators/quantization.h"
#include "ops/core/elements.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/movement/reshape.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/quantized/unpack_nibbles.h"
#include "ops/reduction/softmax.h"

namespace brink::formats::ir {
namespace {

using namespace ops;

/// A scale or zero point, in a shape that broadcasts against the data.
template <class Quantizer>
Wire spread(NodeWriter& n, const Quantizer& op, size_t input, ElementType type) {
  const Wire values = n.w.convert(n[input], type);
  if (n.in.shape(input).element_count() == 1) return n.w.reshape(values, {});
  const size_t axis = op.axis.in(n.in.rank(0));
  if (op.block_size > 0) {
    Ints blocks = first_integers(n.in.shape(0)[axis].value());
    for (int64_t& block : blocks) block /= op.block_size;
    return n.w.gather(values, n.w.integers(blocks), static_cast<int64_t>(axis));
  }
  Ints sizes(n.in.rank(0), 1);
  sizes[axis] = -1;
  return n.w.reshape(values, sizes);
}

/// The DequantizeLinear that gives a value, but for its shape. Null if there is none.
const Node* dequantizer_of(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  while (node != nullptr && (node->op.is<Transpose>() || only_reshapes(node->op)))
    node = graph.producer(node->inputs[0]);
  return node != nullptr && node->op.is<DequantizeLinear>() ? node : nullptr;
}

/// Whether the graph multiplies by integer weights.
bool has_quantized_products(const Graph& graph) {
  return std::any_of(graph.nodes().begin(), graph.nodes().end(), [&](const Node& node) {
    return (node.op.is<Conv>() || node.op.is<ConvTranspose>() || node.op.is<MatMul>()) &&
           dequantizer_of(graph, node.inputs[1]) != nullptr;
  });
}

/// Only from this form does OpenVINO choose integer kernels. It may round a tie the other way.
Wire as_fake_quantize(NodeWriter& n, const Quantization& quantization, ElementType to) {
  LayerList& w = n.w;
  Ints sizes;
  if (quantization.scales.size() > 1) {
    sizes.assign(n.in.rank(0), 1);
    sizes[quantization.axis] = std::ssize(quantization.scales);
  }
  const auto real_end = [&](double level) {
    std::vector<double> ends;
    for (size_t c = 0; c < quantization.scales.size(); ++c) {
      ends.push_back((level - static_cast<double>(quantization.zero_points[c])) * quantization.scales[c]);
    }
    return w.constant(from_reals(ElementType::f32, sizes, ends));
  };
  const double low = lowest_level(to);
  const double high = highest_level(to);
  Wire x = w.convert(n[0], ElementType::f32);
  // OpenVINO may drop a FakeQuantize of 16 bits, and with it an activation that only its range implies.
  if (size_of(to) > 1 && sizes.empty())
    x = clamp(w, x, real_at(w.value(real_end(low)), 0), real_at(w.value(real_end(high)), 0));
  const Wire levels =
      w.add("FakeQuantize", 1, {x, real_end(low), real_end(high), w.scalar_like(x, low), w.scalar_like(x, high)},
            {{"levels", static_cast<int64_t>(high - low) + 1}, {"auto_broadcast", "numpy"}});
  return w.convert(levels, to);
}

Wires write_quantize(NodeWriter& n, const QuantizeLinear& op) {
  const QuantizationPtr quantization = quantization_of(n.w.graph(), n.node);
  if (quantization && size_of(op.to) <= sizeof(std::int16_t) && has_quantized_products(n.w.graph())) {
    return {as_fake_quantize(n, *quantization, op.to)};
  }
  LayerList& w = n.w;
  constexpr ElementType kReal = ElementType::f32;
  const Wire x = w.convert(n[0], kReal), scale = spread(n, op, 1, kReal);
  Wire y = round_to_even(
      w, has_exact_reciprocals(n.in.constant(1)) ? w.combine("Divide", x, scale) : rounded_quotient(w, x, scale));
  if (n.has(2)) y = w.combine("Add", y, spread(n, op, 2, kReal));
  return {w.convert(clamp(w, y, real_at(lowest_value(op.to), 0), real_at(highest_value(op.to), 0)), op.to)};
}

/// A layer even for a constant, so that weights stay integers.
Wire stored_as_floats(LayerList& w, Wire x) {
  if (w.element(x) == ElementType::f32) return x;
  return w.add("Convert", 1, {x}, {{"destination_type", "f32"}}, ElementType::f32);
}

Wire levels_constant(LayerList& w, const StoredLevels& levels, const Ints& shape) {
  if (!levels.nibbles) return w.constant(levels.stored.reshaped(shape));
  if (w.target().is_old()) return w.constant(levels.unpacked().reshaped(shape));
  const Wire wire = w.constant(levels.nibbles->standard_codes(levels.stored));
  w.port(wire) = {.element = levels.nibbles->type(), .shape = shape, .has_4_bits = true};
  return wire;
}

/// Only a DequantizeLinear reads it, and that begins with a Convert.
Wires write_nibbles(NodeWriter& n, const UnpackNibbles& op) {
  return {levels_constant(n.w, {n.in[0], op.nibbles}, op.nibbles.shape)};
}

/// OpenVINO keeps weights compressed if each block lies along an axis of its own, and multiplies them wrongly if they
/// have a scale each. So a last block that is short is padded. Nothing unless they are constants in blocks.
std::optional<Wire> as_compressed_blocks(NodeWriter& n, const DequantizeLinear& op, bool is_centred) {
  LayerList& w = n.w;
  auto levels = stored_levels(n.w.graph(), n.node.inputs[0]);
  if (!levels || op.block_size == 0 || n.in.shape(1).element_count() == 1 || n.in.rank(0) >= limits::kRank)
    return std::nullopt;
  Ints whole = n.in.shape(0).sizes();
  const auto axis = static_cast<int64_t>(op.axis.in(whole.size()));
  const int64_t length = whole[axis];
  const int64_t block = std::min(op.block_size, length);
  whole[axis] = round_up(length, block);
  if (whole[axis] != length) {
    Ints positions = first_integers(length);
    positions.resize(whole[axis], -1);
    const Tensor padded = take_along(levels->unpacked(), axis, positions);
    levels = levels->nibbles ? in_nibbles(padded) : StoredLevels{padded};
  }
  Ints sizes = whole;
  sizes[axis] /= block;
  sizes.insert(sizes.begin() + axis + 1, block);
  Wire y = stored_as_floats(w, levels_constant(w, *levels, sizes));
  sizes[axis + 1] = 1;
  if (!is_centred) y = w.combine("Subtract", y, stored_as_floats(w, w.reshape(n[2], sizes)));
  y = w.reshape(w.combine("Multiply", y, stored_as_floats(w, w.reshape(n[1], sizes))), whole);
  return whole[axis] == length ? y : w.slice(y, {0}, {length}, {axis});
}

Wires write_dequantize(NodeWriter& n, const DequantizeLinear& op) {
  LayerList& w = n.w;
  const bool is_centred =
      !n.has(2) || (n.in.constant(2) != nullptr && identical(n.in[2], Tensor(n.in[2].type(), n.in[2].shape())));
  if (const auto blocks = as_compressed_blocks(n, op, is_centred)) return {w.convert(*blocks, n.output().element)};
  Wire y = stored_as_floats(w, n[0]);
  if (!is_centred) y = w.combine("Subtract", y, spread(n, op, 2, ElementType::f32));
  return {w.convert(w.combine("Multiply", y, spread(n, op, 1, ElementType::f32)), n.output().element)};
}

/// Without VNNI, OpenVINO adds pairs of products of bytes in 16 bits, which saturate unless the weights have 7 bits.
bool may_saturate(const NodeWriter& n, const Tensor& weights) {
  constexpr double kLargestSafe = 64;
  const auto* conv = n.node.op.as<Conv>();
  const bool is_depthwise = conv != nullptr && conv->groups > 1 && n.in.shape(1)[1] == 1;
  if (is_depthwise || size_of(weights.type()) != 1) return false;
  const double centre = weights.type() == ElementType::u8 ? 128 : 0;
  for (int64_t i = 0; i < weights.size(); ++i) {
    if (std::abs(real_at(weights, i) - centre) > kLargestSafe) return true;
  }
  return false;
}

/// On one thread, OpenVINO joins dense layers of integers that follow one another into a kernel that is wrong.
bool follows_dense_layer(const NodeWriter& n) {
  if (!n.node.op.is<MatMul>() || !n.in.shape(0).is_ranked() || n.in.rank(0) > 2) return false;
  const Node* node = n.w.graph().producer(n.node.inputs[0]);
  while (node != nullptr && (node->op.is<DequantizeLinear>() || node->op.is<QuantizeLinear>() || node->op.is<Unary>() ||
                             node->op.is<Binary>() || node->op.is<Softmax>())) {
    node = n.w.graph().producer(node->inputs[0]);
  }
  return node != nullptr && node->op.is<MatMul>();
}

}  // namespace

Wire product_weights(NodeWriter& n) {
  const Graph& graph = n.w.graph();
  const Node* source = dequantizer_of(graph, n.node.inputs[1]);
  const Tensor* weights = source != nullptr ? graph.constant(source->inputs[0]) : nullptr;
  if (weights == nullptr || dequantizer_of(graph, n.node.inputs[0]) == nullptr) return n[1];
  return may_saturate(n, *weights) || follows_dense_layer(n) ? n.w.opaque_copy(n[1]) : n[1];
}

Wires write_quantization(NodeWriter& n) { return write_with(n, write_quantize, write_dequantize, write_nibbles); }

}  // namespace brink::formats::ir
