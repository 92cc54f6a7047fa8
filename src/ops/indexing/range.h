#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (start, limit, delta), scalars of one type.
struct Range {
  static constexpr std::string_view kName = "Range";

  ElementTypes element_types(const Inputs& in) const;
  static bool is_size_input(size_t) { return true; }
  Shapes shapes(const Inputs& in) const;
  std::optional<Dims> symbolic_value(const Inputs& in) const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Range&) const = default;
};

}  // namespace brink::ops
