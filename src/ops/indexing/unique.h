#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// The distinct slices along an axis; then, as i64, where each first occurs, which one each slice of x is, and how
/// often each occurs.
struct Unique {
  static constexpr std::string_view kName = "Unique";
  Axis axis;
  /// In ascending order, not in that of first occurrence.
  bool sorted = true;

  ElementTypes element_types(const Inputs& in) const;
  static bool has_data_dependent_size() { return true; }
  Shapes shapes(const Inputs& in) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Unique&) const = default;
};

}  // namespace brink::ops
