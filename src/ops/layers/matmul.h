#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (a, b), as numpy.matmul.
struct MatMul {
  static constexpr std::string_view kName = "MatMul";
  /// b's last two axes are swapped, as in the weights of a fully connected layer.
  bool transpose_b = false;
  /// If it is not 0, a device may round a to 8 bits, with a scale for each block of so many terms. evaluate() does not.
  int64_t rounding_block = 0;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::product}; }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const MatMul&) const = default;
};

}  // namespace brink::ops
