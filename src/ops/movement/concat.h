#pragma once

#include "ops/core/op.h"

namespace brink::ops {

struct Concat {
  static constexpr std::string_view kName = "Concat";
  Axis axis;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<Dims> symbolic_value(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  size_t permutable_inputs(const Inputs& in) const;
  void permute_axes(AxisPermutation& permutation);
  static QuantizationRole quantization_role() {
    return {.kind = QuantizationRole::Kind::function, .operands = QuantizationRole::kAllInputs};
  }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Concat&) const = default;
};

}  // namespace brink::ops
