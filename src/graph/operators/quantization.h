#pragma once

#include "graph/builder.h"
#include "ops/quantized/composite.h"
#include "ops/quantized/quantized.h"

// Quantisation as nodes of a graph.
namespace brink::ops {

/// Emits a DequantizeLinear, which gives f32.
ValueId dequantize(Builder& b, ValueId integers, const QuantizationPtr& quantization);
/// Emits a QuantizeLinear, and puts the quantisation in its result's type.
ValueId quantize(Builder& b, ValueId reals, const QuantizationPtr& quantization, ElementType to);
/// Emits an ops::Quantized, and puts its quantisation in the result's type.
ValueId emit_quantized(Builder& b, const Quantized& op, ValueIds inputs);
/// The same function in plain operators.
ValueId spell_out(Builder& b, const Composite& op, const ValueIds& inputs);

inline QuantizationPtr quantization_of(const Graph& graph, const Node& node) {
  return quantization_of(node.op, graph.facts(node.inputs));
}

}  // namespace brink::ops
