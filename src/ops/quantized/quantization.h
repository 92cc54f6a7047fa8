#pragma once

#include "ops/core/op.h"

// Going between integers and the reals that they stand for.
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

/// The inputs and the axis that DequantizeLinear and QuantizeLinear take for it.
Tensor scale_tensor(const Quantization& quantization);
Tensor zero_point_tensor(const Quantization& quantization, ElementType type);
Axis axis_of(const Quantization& quantization);

/// As DequantizeLinear and QuantizeLinear compute. Both throw InvalidModel if the scales do not fit the tensor.
Tensor dequantized(const Tensor& integers, const Quantization& quantization, ElementType to = ElementType::f32);
Tensor quantized(const Tensor& reals, const Quantization& quantization, ElementType to);

/// What a QuantizeLinear or DequantizeLinear applies. Null for any other operator, and unless the scales are constant,
/// positive, finite, f32 and not in blocks.
QuantizationPtr quantization_of(const Op& op, const Inputs& in);

}  // namespace brink::ops
