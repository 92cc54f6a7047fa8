#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// Along one axis.
struct Softmax {
  Axis axis = -1;
  bool log = false;

  std::string_view name() const { return log ? "LogSoftmax" : "Softmax"; }
  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  static size_t permutable_inputs(const Inputs&) { return 1; }
  void permute_axes(AxisPermutation& permutation);
  QuantizationRole quantization_role() const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Softmax&) const = default;
};

}  // namespace brink::ops
