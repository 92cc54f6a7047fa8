#pragma once

#include "graph/rewrite.h"

// The rules of with_narrow_weights() that let products and Gather read large weights as the file has them.
namespace brink {

/// Whether one of these rules starts from the node.
bool starts_direct_reading(const Graph& graph, const Node& node);

/// A DequantizeLinear of constants in blocks becomes a DecodeWeights, and a Cast if its scales have 16 bits.
ValueIds encode_blocks(Patch& patch);
/// A MatMul takes over a Transpose of its weights that folding would copy them for.
ValueIds multiply_by_untransposed(Patch& patch);
/// A MatMul or Gather after that Cast runs in f32, so that the weights are not rounded.
ValueIds read_before_cast(Patch& patch);

}  // namespace brink
