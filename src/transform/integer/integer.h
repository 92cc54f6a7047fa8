#pragma once

#include <functional>

#include "graph/graph.h"

// A quantised model has two forms. Passes and writers work on QDQ: float operators between DequantizeLinear and
// QuantizeLinear. Integer kernels run the fused form, which has ops::Quantized and ops::Lookup.
namespace brink {

/// Every Quantized as QDQ, in bodies too. Those that give a product's exact i32 sums stay: floats cannot hold them.
Graph expand_quantized(Graph graph);
/// The same for some of a graph's own nodes.
Graph expand_quantized_where(Graph graph, const std::function<bool(const Graph&, const Node&)>& is_chosen);
/// Those that stayed, for a format or device without integer products: in f32, on runs so short that no sum is rounded.
Graph expand_exact_sums(Graph graph);

/// A simplified QDQ graph with all that can run on integers doing so, and each quantised value's scale in its type:
///   - Quantized, with real arithmetic, around Conv, ConvTranspose, MatMul, AveragePool, Reduce (mean, sum), Binary
///     (add, sub, mul, prelu, min, max), Resize, Concat, Softmax and Identity. Activations have 8 or 16 bits and one
///     scale; weights may have one for each output channel. Only the three products may give f32.
///   - Lookup, for any function of single elements of one tensor.
///   - Operators that only move or select elements, MaxPool and nearest Resize among them, on the bare integers.
/// Weights stay the tensors that they were, so that a cache of packed weights still finds them.
/// An integer value has the names of the values that were dequantised from it.
/// A float node for which `may_fuse` is false stays as it is.
Graph fuse_quantized(Graph graph, const std::function<bool(const Graph&, const Node&)>& may_fuse = {});

}  // namespace brink
