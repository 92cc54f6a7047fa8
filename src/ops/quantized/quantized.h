#pragma once

#include <limits>

#include "ops/quantized/quantization.h"

namespace brink::ops {

/// An operator with one output, on integers that stand for reals. The node has the inner operator's inputs, and a
/// MatMul may have a third: a bias, which broadcasts to the product. Around Identity it changes scale or type.
struct Quantized {
  static constexpr std::string_view kName = "Quantized";
  enum class Arithmetic : std::uint8_t {
    /// Dequantise, compute, and quantise with ties to even, as QDQ defines it. A kernel may be off by one step.
    real,
    /// Every bit as in TFLite's reference kernels. Only the TFLite reader makes these, and the planner expands them.
    tflite,
  };

  Op op;
  /// By input. Null, or past the end, for one that is taken as it is: sizes, axes, or a bias in f32. A bias in i32 or
  /// i64 has its own scales. An axis is one of that input.
  std::vector<QuantizationPtr> inputs;
  /// One scale. Null if the result is left in f32. Scale 1 into i32 gives a product's exact sums.
  QuantizationPtr output;
  ElementType to = ElementType::f32;
  /// A fused activation: the ends of the result as it is stored, so after the zero point is added.
  double lowest = -std::numeric_limits<double>::infinity();
  double highest = std::numeric_limits<double>::infinity();
  Arithmetic arithmetic = Arithmetic::real;

  const Quantization* input(size_t index) const { return index < inputs.size() ? inputs[index].get() : nullptr; }
  /// `lowest` and `highest`, brought within the range of `to`.
  std::pair<double, double> range() const;
  /// The same around another operator.
  Quantized around(Op other) const;

  ElementTypes element_types(const Inputs& in) const;
  bool is_size_input(size_t index) const { return op.is_size_input(index); }
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Quantized& other) const;
};

/// The operator inside a Quantized, or else `op` itself.
const Op& unwrapped(const Op& op);
/// `inner` in place of unwrapped(op).
Op rewrapped(const Op& op, Op inner);

}  // namespace brink::ops
