#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// The sizes of all the input's axes, as i64.
struct ShapeOf {
  static constexpr std::string_view kName = "ShapeOf";
  static constexpr bool kTakesUnranked = true;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<Dims> symbolic_value(const Inputs& in) const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const ShapeOf&) const = default;
};

}  // namespace brink::ops
