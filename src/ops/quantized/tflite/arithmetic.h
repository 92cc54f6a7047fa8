#pragma once

#include "ops/quantized/quantized.h"

// Every bit of what the reference kernels of TFLite 2.19 compute. Where a ratio of scales is formed in float and not in
// double, that is how TFLite forms it.
namespace brink::ops::tflite {

/// The result's levels before they are clamped, as any type that holds them. Empty where TFLite has no arithmetic of
/// its own, or where the real one gives the same.
Tensor unclamped_result(const Quantized& op, const Inputs& in);

/// The level of a fused activation's bound, which may be infinite.
double level_of_bound(float bound, const Quantization& quantization);

}  // namespace brink::ops::tflite
