#include "ops/quantized/tflite/arithmetic.h"

#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/core/elements.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/pool.h"
#include "ops/movement/concat.h"
#include "ops/movement/reshape.h"
#include "ops/quantized/composite.h"
#include "ops/quantized/tflite/kernels.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "ops/vision/resize.h"

namespace brink::ops::tflite {

const Quantization& Operands::quantization(size_t input) const {
  if (op.input(input) == nullptr) throw InvalidModel("input {} is not quantised", input);
  return *op.input(input);
}

Tensor Operands::centred(size_t input) const {
  const Quantization& own = quantization(input);
  Ints sizes(in.rank(input), 1);
  if (own.zero_points.size() > 1) sizes.at(own.axis) = std::ssize(own.zero_points);
  Tensor result(ElementType::i64, in[input].shape());
  map_elements<int64_t>(in[input], from_integers(ElementType::i64, sizes, own.zero_points), result, std::minus<>());
  return result;
}

Tensor unclamped_result(const Quantized& op, const Inputs& in) {
  if (!op.output) return {};
  const Operands n{op, in};
  const Op& inner = op.op;
  if (inner.is<Conv>() || inner.is<ConvTranspose>() || inner.is<MatMul>()) return multiply(n);
  if (inner.is<Binary>()) return combine(n);
  if (inner.is<Identity>()) return requantize(n);
  if (inner.is<Unary>()) return activate(n);
  if (inner.is<Softmax>()) return softmax(n);
  if (inner.is<AveragePool>()) return average_pool(n);
  if (inner.is<Reduce>()) return mean_or_sum(n);
  if (inner.is<Resize>()) return resize_bilinear(n);
  if (inner.is<Concat>()) return concatenate(n);
  const auto* composite = inner.as<Composite>();
  if (composite == nullptr) return {};
  if (composite->function == Composite::Function::squared_difference) return squared_difference(n);
  return composite->function == Composite::Function::reciprocal_sqrt ? reciprocal_sqrt(n) : unit_length(n);
}

double level_of_bound(float bound, const Quantization& quantization) {
  return std::round(bound / quantization.scales[0]) + static_cast<double>(quantization.zero_points[0]);
}

}  // namespace brink::ops::tflite
