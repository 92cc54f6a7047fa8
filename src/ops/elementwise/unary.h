#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// y = f(x), element by element. The functions are ONNX's; those with parameters take them from `alpha` and `beta`.
struct Unary {
  enum class Function : std::uint8_t {
    abs,
    neg,
    sign,
    floor,
    ceil,
    round,  ///< Half to even.
    reciprocal,
    sqrt,
    exp,
    log,
    erf,
    sin,
    cos,
    tan,
    asin,
    acos,
    atan,
    sinh,
    cosh,
    tanh,
    asinh,
    acosh,
    atanh,
    relu,
    clip,        ///< min(max(x, alpha), beta); either may be infinite.
    leaky_relu,  ///< x < 0 ? alpha * x : x
    sigmoid,
    hard_sigmoid,  ///< clip(alpha * x + beta, 0, 1)
    hard_swish,    ///< x * clip(x / 6 + 1 / 2, 0, 1)
    swish,         ///< x * sigmoid(alpha * x)
    gelu,
    gelu_tanh,
    mish,
    softplus,
    softsign,
    elu,               ///< x < 0 ? alpha * (exp(x) - 1) : x
    celu,              ///< x < 0 ? alpha * (exp(x / alpha) - 1) : x
    selu,              ///< beta * elu(x)
    thresholded_relu,  ///< x > alpha ? x : 0
    logical_not,
    bitwise_not,
    is_nan,  ///< Gives bool, as is_inf does.
    is_inf,
  };

  Function function = Function::relu;
  float alpha = 0;
  float beta = 0;

  /// The function of one number.
  double apply(double x) const;

  /// ONNX's name for the function.
  std::string_view name() const;
  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<Dims> symbolic_value(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  static size_t permutable_inputs(const Inputs&) { return 1; }
  QuantizationRole quantization_role() const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Unary&) const = default;
};

}  // namespace brink::ops
