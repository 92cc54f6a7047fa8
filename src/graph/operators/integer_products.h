#pragma once

#include "graph/builder.h"

// Dynamic quantisation in plain operators and ops::Quantized, for what has no kernels or operators for it.
namespace brink::ops {

/// The results of a DynamicQuantize, for any type of float.
ValueIds spell_out_quantization(Builder& b, ValueId x);

/// The result of an IntegerProduct around `op`. Here the zero points may also be any that ONNX allows. Constant weights
/// stay bytes.
ValueId spell_out_product(Builder& b, const Op& op, const ValueIds& inputs);

}  // namespace brink::ops
