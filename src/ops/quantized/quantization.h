#pragma once

#include "graph/builder.h"

// Going between integers and the reals that they stand for: on tensors, and as nodes.
namespace brink::ops {

/// Null where a tensor is not quantised.
using QuantizationPtr = std::shared_ptr<const Quantization>;

QuantizationPtr per_tensor(float scale, int64_t zero_point = 0);
/// Compares by value.
bool same_quantization(const QuantizationPtr& a, const QuantizationPtr& b);
bool has_one_zero_point(const Quantization& quantization);

/// The ends of a type's range; infinite for floats.
double lowest_level(ElementType type);
double highest_level(ElementType type);

/// As DequantizeLinear and QuantizeLinear compute. Both throw InvalidModel if the scales do not fit the tensor.
Tensor dequantized(const Tensor& integers, const Quantization& quantization, ElementType to = ElementType::f32);
Tensor quantized(const Tensor& reals, const Quantization& quantization, ElementType to);

/// Emits a DequantizeLinear, which gives f32.
ValueId dequantize(Builder& b, ValueId integers, const QuantizationPtr& quantization);
/// Emits a QuantizeLinear, and puts the quantisation in its result's type.
ValueId quantize(Builder& b, ValueId reals, const QuantizationPtr& quantization, ElementType to);
/// What a QuantizeLinear or DequantizeLinear applies. Null for any other node, and unless the scales are constant,
/// positive, finite, f32 and not in blocks.
QuantizationPtr quantization_of(const Graph& graph, const Node& node);

}  // namespace brink::ops
