#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (x, condition): gives x, unless the condition fails, which is an error. Bools must all be true, and floats finite.
/// The condition may have any shape. One that depends on data is checked on the host.
struct Assertion {
  static constexpr std::string_view kName = "Assert";
  static constexpr bool kTakesUnranked = true;
  /// What to tell the user when it fails.
  std::string failure;

  static bool holds(const Tensor& condition);

  static bool is_size_input(size_t index) { return index == 1; }
  bool is_foldable() const { return false; }
  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Assertion&) const = default;
};

}  // namespace brink::ops
