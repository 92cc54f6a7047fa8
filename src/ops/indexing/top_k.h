#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (x, k): the k largest or smallest along an axis in order, and their i64 positions. Among equals the first wins.
struct TopK {
  static constexpr std::string_view kName = "TopK";
  Axis axis = -1;
  bool largest = true;

  ElementTypes element_types(const Inputs& in) const;
  static bool is_size_input(size_t index) { return index > 0; }
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const TopK&) const = default;
};

}  // namespace brink::ops
