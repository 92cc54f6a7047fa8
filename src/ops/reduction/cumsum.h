#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (x, axis): the running total along one axis.
struct CumSum {
  static constexpr std::string_view kName = "CumSum";
  bool exclusive = false;
  bool reverse = false;

  static bool is_size_input(size_t index) { return index > 0; }
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  size_t permutable_inputs(const Inputs& in) const;
  void permute_axes(AxisPermutation& permutation) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const CumSum&) const = default;
};

}  // namespace brink::ops
