#pragma once

#include <cstdint>

namespace brink::kernels {

/// A function of one float that has a vector form.
struct Activation {
  enum class Kind : std::uint8_t {
    none,
    clamp,       ///< To [alpha, beta].
    leaky_relu,  ///< With slope alpha.
    hard_swish,
    hard_sigmoid,  ///< clamp(alpha * x + beta, 0, 1)
    sigmoid,
    swish,  ///< x * sigmoid(alpha * x)
    tanh,
    gelu,
    gelu_tanh,
    mish,
    erf,
    sin,
    cos,
    log,
    exp,
    elu,  ///< beta * (x < 0 ? alpha * (exp(x) - 1) : x)
    abs,
    neg,
    sqrt,
    half_power,  ///< pow(x, 0.5), which differs from sqrt at -0 and -infinity.
    reciprocal,
  };

  Kind kind = Kind::none;
  float alpha = 0;
  float beta = 0;

  /// Whether kernels apply it to their accumulators. The others take a second pass over results that are still in
  /// cache.
  bool is_cheap() const { return kind <= Kind::hard_swish; }
};

}  // namespace brink::kernels
