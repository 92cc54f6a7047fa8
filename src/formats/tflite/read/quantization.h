#pragma once

#include "formats/tflite/read/node_reader.h"
#include "ops/quantized/quantization.h"

// Operators on quantised activations.
namespace brink::formats::tflite {

/// Throws unless every scale is a positive number of a moderate size, and every zero point a level.
ops::QuantizationPtr checked_quantization(const TensorDef& tensor, bool is_weights);

/// Translates the call so that it computes as TFLite's integer kernel does, fused activation and all. Nothing if it has
/// no quantised result, or brink knows no such kernel: then it is to be computed in floats.
std::optional<ValueId> translate_in_integers(NodeReader& call, tf_ops::Translation translation);

/// Whether the operator takes quantised tensors as they are stored: it only moves or picks their elements, or
/// applies their scales itself.
bool takes_stored_integers(const OperatorDef& op);
/// Gives such an operator the zero point to pad with.
void add_padding_value(NodeReader& call);

/// Reals as the levels of `tensor`, with halves rounded away from zero.
ValueId quantized(Builder& b, ValueId reals, const TensorDef& tensor);

/// Whether a QUANTIZE goes from 8 or 16 bits to 32.
bool widens_levels(const OperatorDef& op);

}  // namespace brink::formats::tflite
