#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (x, table): y = table[x - the lowest value of x's type], for x of 8 or 16 bits. Only fuse_quantized() makes these.
struct Lookup {
  static constexpr std::string_view kName = "Lookup";

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Lookup&) const = default;
};

/// Every value of an integer type of 8 or 16 bits, from the lowest up: what a Lookup's table is computed from.
Tensor all_levels(ElementType type);

}  // namespace brink::ops
