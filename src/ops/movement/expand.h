#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (x, sizes): broadcasts x and the sizes against each other. With a scalar x this fills a tensor.
struct Expand {
  static constexpr std::string_view kName = "Expand";

  static bool is_size_input(size_t index) { return index > 0; }
  Shapes shapes(const Inputs& in) const;
  std::optional<Dims> symbolic_value(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::selection}; }
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Expand&) const = default;
};

}  // namespace brink::ops
