#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// Of each square matrix in the last two axes.
struct Determinant {
  static constexpr std::string_view kName = "Det";

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Determinant&) const = default;
};

}  // namespace brink::ops
