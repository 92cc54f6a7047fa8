#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (x, sizes?) into `count` outputs. Without sizes the parts are equal, except that the last may be shorter.
struct Split {
  static constexpr std::string_view kName = "Split";
  Axis axis;
  size_t count = 1;

  ElementTypes element_types(const Inputs& in) const;
  static bool is_size_input(size_t index) { return index > 0; }
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  static size_t permutable_inputs(const Inputs&) { return 1; }
  void permute_axes(AxisPermutation& permutation);
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::selection}; }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Split&) const = default;
};

}  // namespace brink::ops
