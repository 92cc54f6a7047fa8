#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// Output axis i is input axis permutation[i].
struct Transpose {
  static constexpr std::string_view kName = "Transpose";
  static constexpr bool kTakesUnranked = true;
  Ints permutation;

  Shapes shapes(const Inputs& in) const;
  std::optional<Dims> symbolic_value(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::selection}; }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Transpose&) const = default;
};

}  // namespace brink::ops
