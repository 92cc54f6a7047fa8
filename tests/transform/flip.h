#pragma once

#include <algorithm>

#include "ops/core/axis_permutation.h"
#include "ops/core/elements.h"
#include "ops/core/op.h"

namespace brink::testing {

/// Reverses an axis. No pass has heard of it, so whatever they do with it follows from its own members.
struct Flip {
  static constexpr std::string_view kName = "Flip";
  Axis axis;

  Shapes shapes(const Inputs& in) const { return {in.shape(0)}; }
  static size_t permutable_inputs(const Inputs&) { return 1; }
  void permute_axes(AxisPermutation& permutation) { axis = permutation.moved(axis); }
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::selection}; }
  void evaluate(const Inputs& in, Outputs& out) const {
    const size_t along = axis.in(in.rank(0));
    Ints positions = first_integers(in[0].shape()[along]);
    std::reverse(positions.begin(), positions.end());
    out.set(0, ops::take_along(in[0], along, positions));
  }
  bool operator==(const Flip&) const = default;
};

}  // namespace brink::testing
