#pragma once

#include "graph/rewrite.h"
#include "ops/quantized/quantized.h"

// The parts of fuse_quantized(), by the file that defines them. Products become Quantized with an f32 result first, and
// take in what follows them node by node. Everything else is fused backwards from the QuantizeLinear that ends it.
namespace brink::integer {

using MayFuse = std::function<bool(const Graph&, const Node&)>;

// operands.cpp

/// A float value that a DequantizeLinear gives.
struct Dequantized {
  const Node* node = nullptr;
  ValueId integers;
  ops::QuantizationPtr quantization;

  explicit operator bool() const { return quantization != nullptr; }
  bool is_per_tensor() const { return quantization->scales.size() == 1; }
};
/// None for scales that are too large or too small to be multiplied together.
Dequantized dequantized_from(const Graph& graph, ValueId value);
/// The same, only for 8 or 16 bits with one scale.
Dequantized activation_from(const Graph& graph, ValueId value);
/// An integer type of 8 or 16 bits.
bool is_short_integer(ElementType type);
/// The scales as a constant that broadcasts against a tensor of that rank.
ValueId broadcast_scales(Builder& b, const Quantization& quantization, size_t rank);
/// The reals of a constant, which may be stored as integers. Empty for any other value.
Tensor known_reals(const Graph& graph, ValueId value);
/// The bounds of a Relu or Clip.
std::optional<std::pair<double, double>> clip_bounds(const Op& op);
/// `first`, and then those of `more` that it lacks.
Origins joined(Origins first, const Origins& more);
/// The origins of `main`, and of each DequantizeLinear that only it reads.
Origins origins_with_operands(const Patch& patch, const Node& main);

// moves.cpp

/// Whether each element of the results is an element of input 0, or a Pad's value, chosen by position or by rank.
bool only_selects(const Op& op);
/// f(Dequantize(x)) to Dequantize(f(x)), where f only selects. Shapes and ArgMax read the integers too.
ValueIds sink_dequantize(Patch& patch);

// products.cpp

/// Conv, ConvTranspose or MatMul of dequantised operands, as a Quantized that gives f32.
ValueIds fuse_product(Patch& patch);
/// A shift, or a positive scale, for each output channel of such a product.
ValueIds fuse_affine_after_product(Patch& patch);
ValueIds fuse_clip_after_product(Patch& patch);
/// A Pad with the zero point, before a quantised Conv or AveragePool.
ValueIds fuse_pad(Patch& patch);

// tables.cpp

/// A float value for every level of the one integer tensor that it is a function of.
struct Table {
  ValueId source;
  Tensor reals;
  /// Those of the nodes that it stands for.
  Origins origins;
};
std::optional<Table> tabulate(const Patch& patch, ValueId value, const MayFuse& may_fuse);

// results.cpp

/// Replaces a QuantizeLinear and the float work before it by integer work.
ValueIds fuse_quantize(Patch& patch, const MayFuse& may_fuse);

}  // namespace brink::integer
