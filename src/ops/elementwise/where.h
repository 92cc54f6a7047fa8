#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (condition, a, b): a where the condition holds and b elsewhere, with broadcasting.
struct Where {
  static constexpr std::string_view kName = "Where";

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<Dims> symbolic_value(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  static size_t permutable_inputs(const Inputs&) { return 3; }
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Where&) const = default;
};

}  // namespace brink::ops
