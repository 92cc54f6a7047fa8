#pragma once

#include "base/encoded_tensor.h"
#include "graph/builder.h"

// Large weights that a file stores in 16 or 8 bits stay that narrow while a model is compiled. Their Cast or
// DequantizeLinear becomes an ops::DecodeWeights, which constant folding leaves alone.
namespace brink {

/// So many floats would not stay in the L1 cache.
inline constexpr int64_t kLeastNarrowElements = 16384;

/// Whether it has a narrow type, and that many elements.
bool is_worth_keeping_narrow(const Tensor& stored);

/// Whether devices have a way to read that input narrow.
bool reads_as_weights(const Node& node, size_t input);

/// Whether the value is the result of an ops::DecodeWeights.
bool is_encoded(const Graph& graph, ValueId value);
/// Whether it is that or a constant.
bool is_weight(const Graph& graph, ValueId value);
std::optional<EncodedTensor> encoded_value(const Graph& graph, ValueId value);
ValueId emit_encoded(Graph& graph, const EncodedTensor& weights);

/// The result of a DequantizeLinear whose scales and zero points are constants, if it is worth keeping narrow.
std::optional<EncodedTensor> encoded_result(const Graph& graph, const Node& dequantize);

/// The graph with a DecodeWeights for each narrow weight that folding would widen, in its bodies too, and then settled.
/// The integers of a quantised model keep their DequantizeLinear.
Graph with_narrow_weights(Graph graph);

/// Folds what is computed from each DecodeWeights, so that only products and Gather read one. Where the result has an
/// encoding too, as after a Transpose, it stays narrow.
Graph with_settled_weights(Graph graph);

}  // namespace brink
