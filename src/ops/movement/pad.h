#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (x, pads, value?). `pads` lists the amount before each axis, then the amount after each; a negative one crops.
struct Pad {
  static constexpr std::string_view kName = "Pad";
  enum class Mode : std::uint8_t { constant, edge, reflect, symmetric, wrap };
  Mode mode = Mode::constant;

  ElementTypes element_types(const Inputs& in) const;
  static bool is_size_input(size_t index) { return index == 1; }
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  size_t permutable_inputs(const Inputs& in) const;
  void permute_axes(AxisPermutation& permutation) const;
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::selection}; }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Pad&) const = default;
};

}  // namespace brink::ops
