#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (x, repeats), one count per axis.
struct Tile {
  static constexpr std::string_view kName = "Tile";

  static bool is_size_input(size_t index) { return index > 0; }
  Shapes shapes(const Inputs& in) const;
  std::optional<Dims> symbolic_value(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  size_t permutable_inputs(const Inputs& in) const;
  void permute_axes(AxisPermutation& permutation) const;
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::selection}; }
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Tile&) const = default;
};

}  // namespace brink::ops
