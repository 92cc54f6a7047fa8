#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// The coordinates of the elements that are not zero, as i64 [rank, count].
struct NonZero {
  static constexpr std::string_view kName = "NonZero";

  ElementTypes element_types(const Inputs& in) const;
  static bool has_data_dependent_size() { return true; }
  Shapes shapes(const Inputs& in) const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const NonZero&) const = default;
};

}  // namespace brink::ops
