#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// y = f(a, b) with NumPy's broadcasting. Both inputs have one element type; comparisons give bool.
struct Binary {
  enum class Function : std::uint8_t {
    add,
    sub,
    mul,
    div,  ///< Integers truncate towards zero.
    pow,  ///< The exponent may be of another type.
    min,
    max,
    mod,    ///< With the sign of the divisor, as in Python.
    fmod,   ///< With the sign of the dividend, as in C.
    prelu,  ///< a < 0 ? a * b : a
    equal,
    less,
    less_or_equal,
    greater,
    greater_or_equal,
    logical_and,
    logical_or,
    logical_xor,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    shift_left,
    shift_right,
  };

  Function function = Function::add;

  /// ONNX's name for the function.
  std::string_view name() const;
  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<Dims> symbolic_value(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  static size_t permutable_inputs(const Inputs&) { return 2; }
  QuantizationRole quantization_role() const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Binary&) const = default;
};

}  // namespace brink::ops
