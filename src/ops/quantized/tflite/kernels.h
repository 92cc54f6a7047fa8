#pragma once

#include "ops/quantized/quantized.h"

// The parts of unclamped_result(), by the file that defines them. Each gives an empty tensor for what it does not know.
namespace brink::ops::tflite {

/// One node's operands. Inputs other than weights and biases have one scale.
struct Operands {
  const Quantized& op;
  const Inputs& in;

  /// These throw InvalidModel if the input is not quantised.
  const Quantization& quantization(size_t input) const;
  float scale(size_t input) const { return quantization(input).scales[0]; }
  int64_t zero_point(size_t input) const { return quantization(input).zero_points[0]; }
  /// The input less its zero points, as i64.
  Tensor centred(size_t input) const;

  float output_scale() const { return op.output->scales[0]; }
  int64_t output_zero_point() const { return op.output->zero_points[0]; }
  bool has_16_bits() const { return size_of(in.element(0)) == sizeof(std::int16_t); }
};

// products.cpp
Tensor multiply(const Operands& n);

// pairs.cpp
Tensor combine(const Operands& n);
Tensor squared_difference(const Operands& n);

// functions.cpp
Tensor requantize(const Operands& n);
Tensor activate(const Operands& n);
Tensor reciprocal_sqrt(const Operands& n);

// rows.cpp
Tensor softmax(const Operands& n);
Tensor unit_length(const Operands& n);

// blending.cpp
Tensor average_pool(const Operands& n);
Tensor mean_or_sum(const Operands& n);
Tensor resize_bilinear(const Operands& n);
Tensor concatenate(const Operands& n);

}  // namespace brink::ops::tflite
